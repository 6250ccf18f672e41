"""Chains of the bouncy particle or the zig-zag: the bound on their rates, and what is done when it fails."""

import math

import numpy as np

from backtilt.pde.run import Unsolvable
from backtilt.samplers.chains import Bench, Block, Chains, Flawed, shown
from backtilt.samplers.dynamics import Exact, ZigZag
from backtilt.samplers.flights import Log, Noise, Settings, State, bouncy_flights, zigzag_flights
from backtilt.samplers.frames import pull

_FLIGHTS = 512
_MARGIN, _MOST_DOUBLINGS = 1.3, 12


class Thinning(Chains):
    """`curvature` is the target's smoothness if that is stated, and otherwise a guess that rises when it fails."""

    def __init__(
        self, bench: Bench, sampler: Exact, frame: np.ndarray, rate: float, spacing: float, guess: float
    ) -> None:
        self.bench, self.frame, self.rate, self._spacing = bench, frame, rate, spacing
        self.curvature, self.acceptance = bench.target.smoothness or guess, math.nan
        self._zigzag = isinstance(sampler, ZigZag)
        self._kernel = bench.programs.kernel(zigzag_flights if self._zigzag else bouncy_flights)
        self._random, self._doublings, self._met = bench.run.generator(), 0, 0.0

    @property
    def spacing(self) -> float:
        return self._spacing

    def place(self, points: np.ndarray) -> None:
        potentials, gradients = self.bench.programs.evaluate(points)
        clocks, readings = np.zeros(len(points)), np.zeros(len(points), int)
        self.state = State(points, self._velocities(1)[0], potentials, pull(self.frame, gradients), clocks, readings)

    def tune(self) -> None:
        while self.bench.target.smoothness is None:
            try:
                self.advance()
            except Flawed:
                continue
            self.curvature = _MARGIN * max(self._met, self.curvature / 16)
            return

    def fit(self, spacing: float) -> None:
        self._spacing = spacing

    def advance(self) -> Block:
        count, (chains, dim) = self.bench.block, self.state.x.shape
        # A uniform time in each stretch makes the readings' mean, given the path, the path's own time average.
        times = self.spacing * (np.arange(count)[:, None] + self._random.random((count, chains)))
        settings = Settings(self.frame, np.float64(self.rate), np.float64(self.curvature), times)
        state, zeros = self.state, np.zeros(chains, int)
        log = Log(np.zeros((count + 1, chains, dim)), np.zeros((count + 1, chains)), np.zeros(chains), *[zeros] * 3)
        while np.asarray(state.readings).min() < count:
            state, log = self._fly(state, log._replace(refreshments=zeros), settings)
            self._check(np.asarray(log.curvature), state)
        self.state = state._replace(clock=np.asarray(state.clock) - count * self.spacing, readings=zeros)
        self.acceptance = float(np.asarray(log.events).sum() / max(np.asarray(log.proposals).sum(), 1))
        return Block(np.asarray(log.points)[:count], np.asarray(log.potentials)[:count])

    def _fly(self, state: State, log: Log, settings: Settings) -> tuple[State, Log]:
        """As far as one lot of noise goes."""
        noise, done, last = self._noise(), 0, 0
        while done == last < _FLIGHTS:
            self.bench.check_clock()
            last = min(done + self.bench.programs.quota, _FLIGHTS)
            state, log, reached = self._kernel(state, log, settings, noise, np.array([done, last]))
            done = int(reached)
        self.bench.gradients += self.bench.chains * done
        return state, log

    def _check(self, met: np.ndarray, state: State) -> None:
        self._met = float(met.max())
        if self._met <= self.curvature:
            return
        where = shown(np.asarray(state.x)[np.argmax(met)])
        if not math.isfinite(self._met):
            raise Unsolvable(
                f"the potential or its gradient is NaN or infinite at {where}, and this sampler cannot turn at a "
                "wall. Change variables so that the law fills the space, or return +inf there and use RandomisedHMC."
            )
        if self.bench.target.smoothness is not None:
            raise Unsolvable(
                f"the bound on the rate of events was violated: the curvature near {where} is at least "
                f"{self._met:.6g}, above the stated smoothness of {self.curvature:g}. State a larger one, or none."
            )
        if self._doublings == _MOST_DOUBLINGS:
            raise Unsolvable(
                f"the bound on the rate of events was still violated near {where} after {_MOST_DOUBLINGS} doublings. "
                "The potential has a jump, a kink or a curvature without limit there. Use RandomisedHMC."
            )
        self.curvature, self._doublings = 2 * self.curvature, self._doublings + 1
        self.place(np.asarray(self.state.x))
        raise Flawed

    def _noise(self) -> Noise:
        chains = self.bench.chains
        exponentials = self._random.standard_exponential((_FLIGHTS, 2, chains))
        uniforms = self._random.random((_FLIGHTS, chains))
        return Noise(exponentials, uniforms, self._velocities(self.bench.block // (4 if self._zigzag else 2)))

    def _velocities(self, count: int) -> np.ndarray:
        shape = count, self.bench.chains, self.bench.target.dim
        if self._zigzag:
            return 2.0 * self._random.integers(0, 2, shape, np.int8) - 1
        return self._random.standard_normal(shape)
