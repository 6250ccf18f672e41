"""A budget from a named model: by Girsanov's theorem, a drift that differs by σw costs ½ E∫|w|² dt."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.estimate import Estimate, Tolerance
from backtilt.models.arguments import require_vector
from backtilt.models.functions import Function
from backtilt.path_risk.payoff import Posed, require_payoff
from backtilt.pde.deep import Deep
from backtilt.pde.deep.plain import PlainPaths
from backtilt.pde.problem import PDE
from backtilt.pde.run import Program, Progress, Run, Unsolvable
from backtilt.risk.results import Alternative


def weigh(
    problem: PDE,
    drift: Any,
    tolerance: Tolerance,
    seconds: float,
    seed: int,
    progress: Callable[[Progress], None] | None,
) -> Alternative:
    """The entropy and the mean payoff of the model whose drift is this one."""
    process, structure = problem.process, require_payoff(problem)
    other = Function("drift", drift, {"t": (), "x": (process.dim,)})
    require_vector("drift", other.shape, process.dim)

    def difference(t: Array, state: Array) -> Array:
        return other(t=problem.clock(t), x=process.position(state)) - process.drift_at(t, state) + 0 * state

    def push(t: Array, state: Array) -> Array:
        return process.volatility_at(t, state).noise_for(difference(t, state))

    def solved(posed: PDE, tolerance: Tolerance) -> Estimate:
        run = Run(tolerance, seconds / 2, seed)
        try:
            return run.supervise(lambda: Deep().estimate(posed, run).report(), progress)
        except Unsolvable as error:
            return Estimate.unreliable(str(error))
        finally:
            run.stop()

    def require_reachable(run: Run) -> None:
        def missed(t: Array, state: Array) -> Array:
            wanted, made = difference(t, state), process.volatility_at(t, state).apply(push(t, state))
            return ~(jnp.abs(made - wanted) <= 1e-6 * (jnp.abs(wanted).max() + jnp.abs(process.drift_at(t, state))))

        states = PlainPaths(problem, structure, run).simulate(4, run.generator())[0]
        times = np.linspace(0, problem.horizon, len(states))
        found = np.asarray(Program(jax.vmap(jax.vmap(missed, (None, 0))))(times, states))
        if (shares := found.mean(axis=(0, 1))).max() > 0.02:
            raise InputError(
                "drift",
                f"differs from the baseline's in a way that no noise can produce (see x[{shares.argmax()}]), or is not "
                "finite, so its relative entropy is infinite. Change the drift only where there is volatility.",
            )

    run = Run(tolerance, seconds, seed)
    try:
        run.supervise(lambda: require_reachable(run), progress)
    finally:
        run.stop()
    spend = lambda t, state, u, z: push(t, state) @ (z + push(t, state) / 2)
    entropy = Posed(problem, process, lambda state: jnp.zeros((), state.dtype), spend)
    steered = Posed(problem, process, problem.g, lambda t, state, u, z: problem.f(t, state, u, z) + push(t, state) @ z)
    return Alternative(solved(entropy, Tolerance(tolerance.rtol or 1e-3, 0, True)), solved(steered, tolerance))
