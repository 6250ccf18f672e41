"""Both Langevin samplers and randomised HMC: leapfrog proposals with Metropolis's correction, so no step biases them.

A transition refreshes the momentum in part or in full, takes some leapfrog steps, and accepts them or reverses the
momentum and the sign of J. Proposal and reversal together undo themselves and keep volume, so exp(−V) is invariant.
One step of length h from a fresh momentum is an Euler step of the overdamped equation, of length h²/2.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from backtilt.pde.run import Unsolvable
from backtilt.samplers.chains import Bench, Block, Chains, Field, Flawed, shown
from backtilt.samplers.dynamics import Overdamped, RandomisedHMC, Sampler, Underdamped, skew_of
from backtilt.samplers.frames import pull, push

#: An error in the energy past which the integrator has left the true path altogether.
_DIVERGENCE = 1000.0
_SHRINK, _MOST_SHRINKS = 0.6, 6
_LONGEST_FLIGHT = 256


class State(NamedTuple):
    x: Any
    momentum: Any
    potential: Any
    gradient: Any
    sign: Any
    step: Any


class Settings(NamedTuple):
    """Each chain's log step moves by `adaptation` times its acceptance's excess over `aim`."""

    frame: Any
    skew: Any
    friction: Any
    aim: Any
    adaptation: Any


def transitions(field: Field, state: State, settings: Settings, noise: tuple[Any, Any, Any]) -> tuple[State, Any]:
    """One transition for each row of the noise. Gives the draws, their potentials, and how each proposal fared."""
    frame = settings.frame
    turned = lambda gradient, sign: gradient if settings.skew is None else gradient + sign * gradient @ settings.skew.T

    def transition(state: State, drawn: tuple[Any, Any, Any]) -> tuple[State, Any]:
        normal, exponential, steps = drawn
        h, sign = state.step[:, None], state.sign[:, None]
        kept = jnp.exp(-settings.friction * h)
        momentum = kept * state.momentum + jnp.sqrt(1 - kept**2) * normal

        def leap(_: Any, phase: tuple[Any, Any]) -> tuple[Any, Any]:
            p = phase[1] - h * pull(frame, field(phase[0])[1])
            return phase[0] + h * push(frame, p), p

        p = momentum - h / 2 * turned(state.gradient, sign)
        x, p = jax.lax.fori_loop(1, steps, leap, (state.x + h * push(frame, p), p))
        potential, gradient = field(x)
        gradient = pull(frame, gradient)
        p = p - h / 2 * turned(gradient, -sign)
        error = potential - state.potential + jnp.sum(p**2 - momentum**2, axis=1) / 2
        cost = jnp.where(jnp.isfinite(error), error, jnp.inf)
        accepted, chance = cost < exponential, jnp.exp(-jnp.maximum(cost, 0))
        step = state.step * jnp.exp(settings.adaptation * (chance - settings.aim))
        either = lambda new, old: jnp.where(accepted.reshape(-1, *[1] * (new.ndim - 1)), new, old)
        moved = State(x, p, potential, gradient, state.sign, step)
        state = jax.tree.map(either, moved, state._replace(momentum=-momentum, sign=-state.sign, step=step))
        return state, (state.x, state.potential, potential, error, chance)

    return jax.lax.scan(transition, state, noise)


class Metropolis(Chains):
    step: float

    def __init__(self, bench: Bench, sampler: Sampler, frame: np.ndarray, rate: float, step: float) -> None:
        self.bench, self.sampler, self.frame, self.rate, self.step = bench, sampler, frame, rate, step
        self.longest_flight, self.acceptance = _LONGEST_FLIGHT, math.nan
        self._random, self._shrinks = bench.run.generator(), 0
        self._normals = self._draw_normals()

    @property
    def spacing(self) -> float:
        return self.step**2 / 2 if isinstance(self.sampler, Overdamped) else self.step * self._flight

    @property
    def _flight(self) -> float:
        """The mean number of steps in a proposal."""
        if not isinstance(self.sampler, RandomisedHMC):
            return 1.0
        return float(np.clip(1 / (self.rate * self.step), 1.5, self.longest_flight))

    @property
    def _aim(self) -> float:
        """A rejection turns a sampler with a direction round, so those need fewer of them."""
        if isinstance(self.sampler, Underdamped):
            return 0.9
        return 0.6 if isinstance(self.sampler, Overdamped) and self.sampler.skew is None else 0.8

    def place(self, points: np.ndarray, steps: np.ndarray | None = None) -> None:
        potentials, gradients = self.bench.programs.evaluate(points)
        ones, momenta = np.ones(len(points)), self._random.standard_normal(points.shape)
        steps = self.step * ones if steps is None else steps
        self.state = State(points, momenta, potentials, pull(self.frame, gradients), ones, steps)

    def tune(self) -> None:
        for adaptation in 1.0, 0.3, 0.1:
            for _ in range(64 // self.bench.block):
                self.adapt(adaptation)
        self.place(np.asarray(self.state.x))

    def fit(self, spacing: float) -> None:
        """The step sets the spacing."""

    def adapt(self, adaptation: float) -> Block:
        """A block in which each chain seeks a step of its own. Its draws are only near the target."""
        points, potentials, *_ = self._move(adaptation)
        self.step = float(np.median(self.state.step))
        return Block(points, potentials)

    def advance(self) -> Block:
        points, potentials, proposed, errors, chances = self._move(0.0)
        self.acceptance = float(chances.mean())
        # A potential of +inf is a wall, at which a rejection is the right thing.
        if not (failed := ~(np.abs(errors) < _DIVERGENCE) & (proposed != np.inf)).any():
            return Block(points, potentials)
        if self._shrinks == _MOST_SHRINKS:
            raise Unsolvable(_failure(points[failed][0], errors[failed][0]))
        self.step, self._shrinks = self.step * _SHRINK, self._shrinks + 1
        self.place(points[-1])
        raise Flawed

    def _move(self, adaptation: float) -> list[np.ndarray]:
        self.bench.check_clock()
        count, chains = self._normals.shape[:2]
        # The chains share the lengths of their flights, and given those are independent.
        steps = self._random.geometric(1 / self._flight, count)
        friction = self.rate if isinstance(self.sampler, Underdamped) else np.inf
        settings = Settings(self.frame, skew_of(self.sampler), *np.array([friction, self._aim, adaptation]))
        noise = self._normals, self._random.standard_exponential((count, chains)), steps
        self.state, found = self.bench.programs.kernel(transitions)(self.state, settings, noise)
        self._normals = self._draw_normals()  # while the kernel runs
        self.bench.gradients += chains * int(np.sum(steps))
        return [np.asarray(part) for part in found]

    def _draw_normals(self) -> np.ndarray:
        return self._random.standard_normal((self.bench.block, self.bench.chains, self.bench.target.dim))


def _failure(point: np.ndarray, error: float) -> str:
    if not np.isfinite(error):
        return (
            f"the potential or its gradient is NaN or −inf a short way from {shown(point)}. Where the law has no "
            "mass, return +inf with jnp.where, or change variables so that it fills the space."
        )
    return (
        f"the integrator diverges near {shown(point)}, even with a step {_SHRINK**-_MOST_SHRINKS:.0f} times shorter "
        "than suits the rest of the target, so the chains may miss that region. Change variables so that the "
        "curvature varies less: take the logarithm of a positive quantity, or the non-centred form of a funnel."
    )
