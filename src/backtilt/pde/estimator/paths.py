"""Batches of paths: time grids, noise, and the loops over compiled steps.

The loops are in Python, so one compiled step serves every grid, every starting point and every use.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from backtilt.models.functions import guarded
from backtilt.pde.estimator.scheme import Node, Scheme, Tilt, Visit, linearise
from backtilt.pde.problem import PDE
from backtilt.pde.run import Program, Run
from backtilt.pde.structure import Structure
from backtilt.tally import Tally

#: Each grid of a ladder has this many times the cells of the last, so that their middles coincide.
RATIO = 3
Precision = type[np.floating[Any]]
#: What drawing and using a normal number takes on two ordinary cores.
NUMBER_SECONDS = 6e-9
_TAPE_BYTES = 200_000_000


def batch_size(problem: PDE) -> int:
    """Enough paths to hide the cost of a call, and few enough to stay in cache. A multiple of 128."""
    size = max(problem.process.dim, problem.process.noises)
    return 1024 if size <= 32 else 512 if size <= 256 else 256 if size <= 2048 else 128


def plain_batch_size(problem: PDE) -> int:
    """Paths with no network cost so little that it takes more of them to hide the cost of a call."""
    if problem.process.dim > 2048 or problem.process.varying_entries > 10_000:
        return 128
    return 512 * 2 ** int(np.clip(math.log2(500 / width(problem)), 0, 3))


def width(problem: PDE) -> int:
    """The numbers that one step of one path handles."""
    return max(problem.process.dim, problem.process.noises, problem.process.varying_entries)


def step_cost(problem: PDE, *, steers: bool = False) -> int:
    """Of one step of one path, in normal numbers drawn."""
    return 150 + 3 * width(problem) if steers else 8 + width(problem)


def affordable(problem: PDE, paths: int) -> int:
    """Fewer paths for a side measurement, where each is dear."""
    return paths if problem.process.dim <= 256 else paths // 4


def seed_from(rng: np.random.Generator) -> np.ndarray:
    return rng.integers(2**32, size=2, dtype=np.uint32)


def normals(seed: Array, shape: tuple[int, ...], dtype: Precision) -> Array:
    """Drawn on the device. The generator is named, so that the caller's JAX settings cannot change the answer."""
    return jax.random.normal(jax.random.wrap_key_data(seed, impl="threefry2x32"), shape, dtype)


def skew(decay: float) -> float:
    """The logarithm of the ratio of a grid's last cell to its first, for a total decay of e^−decay."""
    return math.log(max(decay / 2, 1))


def grid(start: float, end: float, cells: int, *, graded: bool = True, decay: float = 0.0) -> np.ndarray:
    """The fields of a `Node` in each row: `start`, then the middle of each cell.

    Graded cells are finer at both ends, where the data and the starting point make things sharp. Under a strong
    `decay` only the first stretch counts, so cells grow geometrically.
    """
    even = np.arange(2 * cells + 1) / (2 * cells)
    share = 0.25 * even + 0.75 * even**2 * (3 - 2 * even) if graded else even
    if rate := skew(decay * (end - start)):
        share = np.expm1(rate * share) / np.expm1(rate)
    times = start + (end - start) * share
    edges, t = times[::2], np.append(start, times[1::2])
    return np.stack([t, np.append(start, edges[:-1]), np.append(0, np.diff(edges)), np.diff(t, append=end)], 1)


class Look(NamedTuple):
    """The problem's functions and their slopes at a batch of points."""

    g: np.ndarray
    g_slope: np.ndarray
    f: np.ndarray
    rate: np.ndarray
    drift: np.ndarray
    f_slope: np.ndarray

    @classmethod
    def of(cls, found: tuple) -> "Look":
        return cls(*(np.asarray(part, np.float64) for part in found))


def looker(problem: PDE, structure: Structure) -> Program:
    """Takes a time, and batches of states, u and z; gives the fields of a `Look`."""

    def look(t: Array, state: Array, u: Array, z: Array) -> tuple:
        data = jax.value_and_grad(lambda state: problem.g(guarded(state)))(state)
        return *data, *linearise(problem, structure, t, state, u, z)

    return Program(jax.vmap(look, (None, 0, 0, 0)))


class Entry(NamedTuple):
    """A node as a batch met it. `growth` is the factor that the paths had gathered before."""

    node: np.ndarray
    state: Array
    growth: Array
    jitter: np.ndarray
    visit: Visit


@dataclass
class Batch:
    """Finished paths. A sample of u is `payoff − martingale`; `size` is the payoff without its cancellations."""

    payoff: np.ndarray
    martingale: np.ndarray
    size: np.ndarray
    g: np.ndarray
    g_slope: Array
    end: Array
    tape: list[Entry] = field(repr=False)

    @property
    def value(self) -> np.ndarray:
        return self.payoff - self.martingale


class Simulator:
    """The compiled programs of one scheme at one precision."""

    #: Whether a network guides the paths.
    steers = True
    #: How many independent sets the rows of a batch are dealt to, or 0 if all are independent.
    replicates = 0

    def __init__(self, scheme: Scheme, run: Run, dtype: Precision, decay: float, size: int | None = None) -> None:
        self.scheme, self.run, self.dtype, self._decay = scheme, run, dtype, decay
        self.problem = problem = scheme.problem
        self.size = size or batch_size(problem)
        steady = all(term.z in (0, 2) and not term.varies for term in scheme.structure.driver.terms)
        #: Whether the time step brings no bias.
        self.exact = isinstance(scheme, Tilt) and steady and problem.process.exact
        self.start = np.tile(problem.process.state(problem.process.x0), (self.size, 1)).astype(dtype)
        self._no_z = np.zeros((self.size, problem.process.noises), dtype)
        #: The finest grid whose tape may be kept.
        self.max_cells = max(_TAPE_BYTES // (self.start.nbytes + self._no_z.nbytes) // 2, 12)
        self._look = looker(problem, scheme.structure)
        self._step = Program(jax.vmap(self._advance, (None, None, 0, 0, 0)))
        pull = lambda weights, node, *rest: scheme.pull(weights, Node(*node), *rest)
        self._pull = Program(jax.vmap(pull, (None, None, 0, 0, 0, 0, None)))
        self._score = Program(jax.vmap(lambda node, *rest: scheme.score(Node(*node), *rest), (None, 0, 0)))
        self._noise = Program(self._increments)
        to_z = lambda t, state, gradient: problem.process.volatility_at(t, state).to_z(gradient)
        self._to_z = Program(jax.vmap(to_z, (None, 0, 0)))
        self._add = Program(jnp.add)

    def _increments(self, seed: Array, step: Array) -> Array:
        return jnp.sqrt(step) * normals(seed, self._no_z.shape, self.dtype)

    def _advance(self, weights: Any, node: Array, walker: tuple, noise: Array, jitter: Array) -> tuple:
        state, growth, payoff, martingale, size = walker
        state, visit = self.scheme.visit(weights, Node(*node), state, noise, jitter)
        gain, half = growth * (1 + visit.half) * visit.source, growth * visit.half
        return (
            state,
            half * visit.half,
            payoff + gain,
            martingale + half * visit.martingale,
            size + abs(gain),
        ), visit

    @property
    def step_seconds(self) -> float:
        """What one step of one path takes on two ordinary cores."""
        return NUMBER_SECONDS * step_cost(self.problem, steers=self.steers)

    def grid(self, cells: int, start: float = 0.0, *, graded: bool = True) -> np.ndarray:
        if self.exact and not self.steers:
            return np.array([[start, start, self.problem.horizon - start, self.problem.horizon - start]])
        return grid(start, self.problem.horizon, cells, graded=graded, decay=self._decay)

    def increments(self, rng: np.random.Generator, step: float) -> Array:
        return self._noise(seed_from(rng), self.dtype(step))

    def look(self, t: float, state: Any, u: Any, z: Any) -> Look:
        return Look.of(self._look(self.dtype(t), *(np.asarray(part, self.dtype) for part in (state, u, z))))

    def to_z(self, t: float, states: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        return np.asarray(self._to_z(self.dtype(t), states, gradients.astype(self.dtype)), np.float64)

    def in_batches(self, function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
        """A function of any number of rows, run on whole batches so that one program serves every count."""
        count, rows = len(arrays[0]), np.arange(self.size)
        padded = [np.concatenate([array, np.zeros((1, *array.shape[1:]))], dtype=self.dtype) for array in arrays]
        starts = range(0, count + 1, self.size)
        chunks = [function(*(array.take(start + rows, 0, mode="clip") for array in padded)) for start in starts]
        return np.concatenate(chunks, dtype=np.float64)[:count]

    def walk(
        self,
        weights: Any,
        grids: Sequence[np.ndarray],
        rng: np.random.Generator,
        *,
        start: Any = None,
        taped: bool = False,
        increments: Iterable[Array] | None = None,
    ) -> list[Batch]:
        """A batch on each grid, coarsest first, all driven by the same Brownian `increments`, or else by new ones."""
        zeros = np.zeros(self.size, self.dtype)
        walkers: list[tuple] = [(self.start if start is None else start, zeros + 1, zeros, zeros, zeros) for _ in grids]
        tapes: list[list[Entry]] = [[] for _ in grids]
        pending: list[Array | None] = [None for _ in grids]
        jitter = rng.random(self.size).astype(self.dtype)
        jitters = jitter, 1 - jitter  # in turn, so that their first-order effects cancel
        finest = grids[-1]
        for index, increment in enumerate(increments or (self.increments(rng, step) for step in finest[:, 3])):
            self.run.check()
            for level, nodes in enumerate(grids):
                noise = increment if pending[level] is None else self._add(pending[level], increment)
                ratio = max(len(finest) - 1, 1) // max(len(nodes) - 1, 1)
                position, place = divmod(index + ratio // 2, ratio)
                if place < ratio - 1 and index < len(finest) - 1:
                    pending[level] = noise
                    continue
                pending[level], walker = None, walkers[level]
                node, jitter = nodes[position].astype(self.dtype), jitters[position % 2]
                walkers[level], visit = self._step(weights, node, walker, noise, jitter)
                if taped:
                    tapes[level].append(Entry(node, walker[0], walker[1], jitter, visit))
        return [self._finish(walker, tape) for walker, tape in zip(walkers, tapes, strict=True)]

    def rounds(
        self, weights: Any, grids: Sequence[np.ndarray], count: int, into: Tally | None = None
    ) -> list[list[Batch]]:
        """Up to `count` walks, side by side. Those for one tally may be chosen to complement one another."""
        return self.run.batches(lambda rng: self.walk(weights, grids, rng), count)

    def _finish(self, walker: tuple, tape: list[Entry]) -> Batch:
        g, slope, *_ = self._look(self.dtype(self.problem.horizon), walker[0], walker[2], self._no_z)
        g, growth, payoff, martingale, size = (np.asarray(part, np.float64) for part in (g, *walker[1:]))
        return Batch(payoff + growth * g, martingale, size + np.abs(growth * g), g, slope, walker[0], tape)

    def warm(self, weights: Any) -> None:
        """Compile `differentiate` now, on a spare thread, so that it is ready when wanted."""
        zeros, node = np.zeros(self.size, self.dtype), np.zeros(4, self.dtype)
        self._pull(weights, node, self.start, self._no_z, zeros, (zeros, self.start), self.dtype(1))

    def differentiate(self, weights: Any, batch: Batch, *, responsive: bool) -> np.ndarray:
        """For each path of a taped batch, the derivative of its value in its starting state."""
        later, response = (batch.g.astype(self.dtype), batch.g_slope), self.dtype(responsive)
        for entry in reversed(batch.tape):
            self.run.check()
            later = self._pull(weights, entry.node, entry.state, entry.visit.noise, entry.jitter, later, response)
        return np.asarray(later[1], np.float64)

    def score(self, batch: Batch) -> np.ndarray:
        """For each path of a taped batch, a likelihood-ratio sample of the gradient in its starting state."""
        first = batch.tape[0]
        return np.asarray(self._score(first.node, first.visit, batch.value.astype(self.dtype)), np.float64)
