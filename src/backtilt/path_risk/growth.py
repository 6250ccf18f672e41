"""How fast the payoff grows on paths that are pushed ever farther, which no sample could show.

A steady push of r standard deviations costs a relative entropy of r²/2. If the payoff outgrows r², a small chance
of such a path buys any mean at all. If it grows as r², exp(c F) has a mean only up to some c.
"""

import math
from dataclasses import dataclass

import jax
import numpy as np

from backtilt.pde.deep.scout import Scout
from backtilt.pde.problem import PDE
from backtilt.pde.run import Program
from backtilt.risk.atoms import Side

_RADII = 2.0 ** np.arange(0, 20.5, 0.5)
_DIRECTIONS = 64


@dataclass(frozen=True)
class Growth:
    """Of side·F. `limit` is at least the end of K's domain, and `top` is the highest value that was found.

    `sure` is false where the paths were followed only roughly, or not far.
    """

    limit: float
    top: float
    sure: bool


def probe(problem: PDE, scout: Scout, rng: np.random.Generator) -> dict[Side, Growth]:
    process = problem.process
    directions = _directions(problem, scout, rng)
    evaluate = Program(jax.vmap(scout.payoff))
    payoffs = np.array([evaluate(radius * directions) for radius in _RADII])
    centre = float(np.median(scout.pilot.values[0]))
    usable, steady = np.isfinite(payoffs), np.ones(payoffs.shape, bool)
    if process.order == 1:  # Euler's steps can explode where the process does not; finer ones then disagree
        finer = Program(jax.vmap(lambda push: scout.payoff(push, 4)))
        fine = np.array([finer(radius * directions) for radius in _RADII])
        steady = ~(np.abs(payoffs - centre) > 2 * np.abs(fine - centre) + scout.pilot.spread)
        payoffs, usable = fine, usable & steady & np.isfinite(fine)
    counts = np.cumprod(usable, axis=0).sum(axis=0)
    return {side: _growth(side * payoffs, side * centre, counts, process.order == 2) for side in (-1, 1)}


def _directions(problem: PDE, scout: Scout, rng: np.random.Generator) -> np.ndarray:
    """Pushes at random, along a few axes, and such as to move every coordinate alike or the payoff most."""
    process, pilot = problem.process, scout.pilot
    moves = np.stack([pilot.scale, pilot.slopes.mean(axis=0) * pilot.scale**2])
    start = process.state(process.x0)
    along = Program(jax.vmap(lambda move: process.volatility_at(0 * move[0], start + 0 * move).noise_for(move)))(moves)
    axes = np.zeros((6, process.noises))
    axes[np.arange(6), np.linspace(0, process.noises - 1, 6).astype(int)] = 1
    rows = np.vstack([along, np.ones(process.noises), axes, rng.standard_normal((_DIRECTIONS // 2, process.noises))])
    rows = np.nan_to_num(rows[: _DIRECTIONS // 2], posinf=0, neginf=0)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return np.vstack([rows, -rows])


def _growth(payoffs: np.ndarray, centre: float, counts: np.ndarray, sure: bool) -> Growth:
    """`payoffs` are by radius and direction, and the first `counts` of each direction can be used."""
    limit, top = math.inf, -math.inf
    for column, count in zip(payoffs.T, counts, strict=True):
        top = max(top, column[:count].max(initial=-np.inf))
        if count < 4:
            continue
        ratios = (column[count - 4 : count] - centre) / _RADII[count - 4 : count] ** 2
        # A function that is a square far out comes up to it from below, but by less at each step.
        steps = np.diff(ratios)
        if ratios[1] > 0 and steps[-1] > 2e-3 * ratios[-1] and steps[-1] > 0.9 * steps[-2] > 0:
            limit = 0.0
        elif ratios[0] > 0 and count == len(_RADII) and abs(steps[-1]) < 2e-3 * ratios[-1]:
            limit = min(limit, 0.5 / ratios[-1])
    return Growth(limit, float(top), sure)
