"""The warm-up that every sampler shares: HMC brings scattered chains to the target and learns its shape."""

import math
from dataclasses import dataclass

import numpy as np

from backtilt.pde.run import Unsolvable
from backtilt.samplers import frames
from backtilt.samplers.audit import NOT_NORMALISABLE
from backtilt.samplers.chains import Bench
from backtilt.samplers.dynamics import RandomisedHMC, usual_rate
from backtilt.samplers.metropolis import Metropolis
from backtilt.samplers.starts import scattered

_WINDOWS, _LONGEST_FLIGHT = 16, 32
#: Correlations are ignored in the first windows, where they only show the chains' way in.
_DIAGONAL_WINDOWS = 2
_DRAWS_PER_INDEPENDENT = 3


@dataclass(frozen=True)
class Pilot:
    """The last draws in (chain, draw, coordinate) order, the frame that whitens them, and HMC's tuning in it."""

    draws: np.ndarray
    potentials: np.ndarray
    frame: np.ndarray
    step: float
    hemmed: bool

    @property
    def ends(self) -> np.ndarray:
        return self.draws[:, -1].copy()


def warm_up(bench: Bench) -> Pilot:
    """Run windows of HMC, each in the frame fitted to the one before, until the frame and the potential settle.

    A pilot that never settles is not refused here: the checks on the run itself decide.
    """
    dim, sampler = bench.target.dim, RandomisedHMC()
    chains = Metropolis(
        bench, sampler, frames.diagonal(np.ones(dim)), rate=usual_rate(sampler, dim), step=0.2, hemmed=False
    )
    chains.longest_flight = _LONGEST_FLIGHT
    chains.place(scattered(bench))
    learned = dim if dim <= frames.LARGEST_MATRIX else 1
    per_block, level = bench.chains * bench.block / _DRAWS_PER_INDEPENDENT, math.inf
    for window in range(_WINDOWS):
        early = window < _DIAGONAL_WINDOWS
        wanted = 1 if early else max(1000, 40 * learned) * 1.3 ** max(window - 7, 0)
        blocks = max(math.ceil(wanted / per_block), 64 // bench.block)
        draws, potentials = _window(chains, blocks, 1.0 if early else 0.2)
        noise = math.sqrt(learned / (blocks * per_block))
        draws, potentials = (part[:, part.shape[1] // 2 * early :] for part in (draws, potentials))
        frame = frames.fitted(draws.reshape(-1, dim), math.inf if early else noise)
        steady = abs(potentials.mean() - level) <= 0.3 * np.median(potentials.std(axis=1))
        settled = not early and steady and frames.change(chains.frame, frame) < 0.2 + 2 * noise
        chains.frame, level = frame, potentials.mean()
        chains.rate = usual_rate(sampler, dim) / frames.longest_scale(frame, draws)
        chains.place(draws[:, -1].copy(), np.minimum(chains.state.step, 2.0))
        if settled:
            break
    return Pilot(draws, potentials, frame, min(chains.step, 2.0), chains.hemmed)


def _window(chains: Metropolis, blocks: int, adaptation: float) -> tuple[np.ndarray, np.ndarray]:
    stride = max(2, blocks // 2)
    kept = [[part[::-stride][::-1].copy() for part in chains.adapt(adaptation)] for _ in range(blocks)]
    draws, potentials = (np.concatenate(parts).swapaxes(0, 1) for parts in zip(*kept, strict=True))
    if not max(np.abs(draws).max(), -potentials.min()) < 1e60:
        raise Unsolvable(f"the chains run off without end. {NOT_NORMALISABLE}")
    return draws, potentials
