"""What is kept of a run, in memory that does not grow: each chain's means over a few batches, and thinned draws."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from backtilt.samplers.chains import Bench, Block
from backtilt.samplers.pilot import Pilot
from backtilt.tally import TailTally

#: A run is judged first at this many batches, of which one is warm-up. At twice as many, pairs are merged.
BATCHES = 9
_MOST_NUMBERS, _MOST_DRAWS, _FEWEST_DRAWS = 2**23, 4096, 32


class Moments(NamedTuple):
    """Of some series over batches: means in (batch, chain, series) order, and mean squares in (batch, series) order."""

    means: np.ndarray
    squares: np.ndarray

    @property
    def variance(self) -> np.ndarray:
        return np.maximum(self.squares.mean(axis=0) - self.means.mean(axis=(0, 1)) ** 2, 0)


class Values:
    """An observable's range, size and tail. Its moments are taken about `centre`, so that they do not cancel."""

    def __init__(self, first: np.ndarray) -> None:
        self.centre, self.tail = float(np.median(first)), TailTally()
        self.low, self.high, self._sizes, self._blocks = math.inf, -math.inf, 0.0, 0
        self.tail.add(np.array([self.centre]))

    @property
    def size(self) -> float:
        """The mean of the absolute value."""
        return self._sizes / self._blocks

    def add(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in values in (draw, chain) order, and give their `Moments` as one batch."""
        centred = values - self.centre
        # One excursion gives a run of large values, which would hide a heavy tail. Only its peak counts.
        self.tail.add(values[np.abs(centred).argmax(axis=0), np.arange(values.shape[1])])
        self.low, self.high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        self._sizes, self._blocks = self._sizes + float(np.abs(values).mean()), self._blocks + 1
        return centred.mean(axis=0)[:, None], np.mean(centred**2)[None]


def _watched(_: Any, block: Block, centres: Any, scales: Any) -> tuple[Any, Any]:
    """The `Moments` of each coordinate and the potential, then of their squares; squashed, so tails do not matter."""

    def moments(series: Any, centre: Any, scale: Any) -> Any:
        standard = (series - centre) / scale
        squashed = standard / (1 + jnp.abs(standard) / 3)
        weights = jnp.full(len(series), 1 / len(series))
        return jnp.stack([jnp.tensordot(weights, squashed**power, 1) for power in (1, 2, 4)])

    of_points = moments(block.points, centres[:-1], scales[:-1])
    first, second, fourth = jnp.concat(
        [of_points, moments(block.potentials[..., None], centres[-1], scales[-1])], axis=2
    )
    return jnp.concat([first, second], axis=1), jnp.concat([second, fourth], axis=1).mean(axis=0)


def next_look(blocks: float) -> int:
    """The least length, from this many blocks after the warm-up, at which a run is judged: 8, 10, 12, 14, 16, 20, …"""
    pair = 2 ** max(math.ceil(blocks).bit_length() - 3, 1)
    return max(pair * math.ceil(blocks / pair), BATCHES - 1)


class Record:
    """`length` is the number of blocks in a batch. Once it has made that many, it keeps at least `draws` draws."""

    def __init__(self, bench: Bench, pilot: Pilot, draws: int | None) -> None:
        self._bench, self.length = bench, 1
        series = np.concatenate([pilot.draws, pilot.potentials[..., None]], axis=2)
        self._centres, self._scales = series.mean(axis=(0, 1)), np.maximum(series.std(axis=(0, 1)), 1e-150)
        self._batches: list[list[np.ndarray]] = []
        self._filled = self._count = 0
        self._draws: list[np.ndarray] = []
        self._stride = 1
        self._room = np.clip(_MOST_NUMBERS // (bench.chains * bench.target.dim), _FEWEST_DRAWS, _MOST_DRAWS)
        self._room = max(self._room, 5 * (draws or 0) // 2 + 2)  # thinning drops a half, and the warm-up up to a sixth

    def add(self, block: Block, values: np.ndarray) -> None:
        watched = self._bench.programs.kernel(_watched)(block, self._centres, self._scales)
        if not self._count:
            self.values = Values(values)
        parts = [np.asarray(part) / self.length for part in (*watched, *self.values.add(values))]
        if self._filled:
            parts = [old + new for old, new in zip(self._batches.pop(), parts, strict=True)]
        self._batches.append(parts)
        self._filled = (self._filled + 1) % self.length
        if not self._filled and len(self._batches) == 2 * BATCHES:
            pairs = zip(self._batches[::2], self._batches[1::2], strict=True)
            self._batches = [[(one + other) / 2 for one, other in zip(*pair, strict=True)] for pair in pairs]
            self.length *= 2
        self._keep(block.points)

    def _keep(self, points: np.ndarray) -> None:
        self._draws.extend(points[-self._count % self._stride :: self._stride].copy())
        self._count += len(points)
        while len(self._draws) > self._room:
            self._draws, self._stride = self._draws[::2], 2 * self._stride

    @property
    def ready(self) -> bool:
        """Whether the run is at one of the lengths, fixed in advance, at which it is judged."""
        count = len(self._batches)
        return not self._filled and (count == BATCHES or (count > BATCHES + 1 and count % 2 == 0))

    @property
    def _dropped(self) -> int:
        return math.ceil(len(self._batches) / BATCHES)

    @property
    def warm_up(self) -> int:
        """The draws of each chain that are left out. They stay a share of the run, so start-up bias falls fast."""
        return self._dropped * self.length * self._bench.block

    @property
    def kept(self) -> int:
        return self._count - self.warm_up

    def moments(self) -> tuple[Moments, Moments]:
        """Those of the watched series and of the observable, after the warm-up."""
        parts = [np.stack(part) for part in zip(*self._batches[self._dropped :], strict=True)]
        return Moments(*parts[:2]), Moments(*parts[2:])

    def draws(self) -> list[np.ndarray]:
        """The thinned draws after the warm-up, each with a row for each chain."""
        return self._draws[math.ceil(self.warm_up / self._stride) :]
