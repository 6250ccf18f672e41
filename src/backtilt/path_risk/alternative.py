"""A budget from a named model: by Girsanov's theorem, a drift that differs by σw costs ½ E∫|w|² dt."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.errors import InputError
from backtilt.estimate import Estimate, Tolerance
from backtilt.models.arguments import require_vector
from backtilt.models.functions import Function
from backtilt.path_risk.payoff import require_payoff
from backtilt.pde.deep import Deep
from backtilt.pde.estimator.plain import PlainPaths
from backtilt.pde.problem import PDE
from backtilt.pde.programs import Program
from backtilt.pde.run import Report, Run, Unsolvable
from backtilt.pde.structure import trace
from backtilt.pde.study import Study
from backtilt.pde.team import Team
from backtilt.risk.results import Alternative

T = TypeVar("T")


def weigh(problem: PDE, drift: Any, tolerance: Tolerance, seconds: float, seed: int, progress: Report) -> Alternative:
    """The entropy and the mean payoff of the model whose drift is this one."""
    require_payoff(problem)
    process = problem.process
    if problem.steady and problem.wall is None:
        raise InputError(
            "drift", "that acts for ever has no finite relative entropy. Give a budget, or a finite horizon."
        )
    other = Function("drift", drift, {"t": (), "x": (process.dim,)})
    require_vector("drift", other.shape, process.dim)

    def difference(t: Array, state: Array) -> Array:
        change = other(t=problem.clock(t), x=process.position(state)) - process.drift_at(t, state)
        return jnp.broadcast_to(change, state.shape)

    def push(t: Array, state: Array) -> Array:
        return process.volatility_at(t, state).noise_for(difference(t, state))

    nothing = lambda state: jnp.zeros((), state.dtype)
    spend = lambda t, state, u, z: push(t, state) @ (z + push(t, state) / 2)
    spending = problem.reposed(nothing, spend, b=lambda t, state: nothing(state))

    def look(t: Array, state: Array) -> tuple[Array, Array]:
        wanted, made = difference(t, state), process.volatility_at(t, state).apply(push(t, state))
        reached = jnp.abs(made - wanted) <= 1e-6 * (jnp.abs(wanted).max() + jnp.abs(process.drift_at(t, state)))
        return reached, jnp.sum(push(t, state) ** 2)

    def along_paths(run: Run) -> list[np.ndarray]:
        study = Study(spending, run)
        states = PlainPaths(study.problem, study.structure, run).simulate(4, run.generator(), steered=True).states
        times = np.linspace(0, study.problem.horizon, len(states))
        return [np.asarray(part) for part in Program(jax.vmap(jax.vmap(look, (None, 0))))(times, states)]

    def supervised(work: Callable[[Run], T], tolerance: Tolerance, team: Team | None = None) -> T:
        run = Run(tolerance, seconds / 2, seed, team)
        try:
            return run.supervise(lambda: work(run), progress)
        finally:
            run.stop()

    def solved(posed: PDE, tolerance: Tolerance) -> Estimate:
        def work(run: Run) -> Estimate:
            study = Study(posed, run)
            return study.persist(lambda: Deep().estimate(study).report())

        try:
            return supervised(work, tolerance, Team.convene(posed, tolerance=tolerance, seed=seed))
        except Unsolvable as error:
            return Estimate.unreliable(str(error))

    reached, squares = supervised(along_paths, tolerance)
    if (shares := reached.mean(axis=(0, 1))).min() < 0.98:
        raise InputError(
            "drift",
            f"differs from the baseline's in a way that no noise can produce (see x[{shares.argmin()}]), or is not "
            "finite, so its relative entropy is infinite. Change the drift only where there is volatility.",
        )
    with jax.enable_x64(True):
        steady = "t" not in trace(push, t=np.zeros(()), x=process.x0).uses
    if steady and problem.wall is None and np.ptp(squares) <= 1e-9 * squares.max():
        entropy = Estimate.exact(float(squares.mean()) * problem.horizon / 2)
    else:
        entropy = solved(spending, Tolerance(tolerance.rtol or 1e-3, 0, True))
    steered = lambda t, state, u, z: problem.f(t, state, u, z) + push(t, state) @ z
    return Alternative(entropy, solved(problem.reposed(problem.g, steered), tolerance))
