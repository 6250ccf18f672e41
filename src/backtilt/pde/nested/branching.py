"""Branching diffusions (McKean; Henry-Labordère), for a residual F = Σ aₖ(t, x) wᵏ.

A particle is replaced by k at the rate rₖ, and its tree then takes the factor aₖ/rₖ. The product of these and of the
data at the leaves is a sample of w with no bias, if its moments are finite: they need not be, though the PDE is tame.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np
from jax import Array

from backtilt.pde.estimator.plain import KNOTS
from backtilt.pde.nested.course import Course
from backtilt.pde.nested.hops import Chance, Hops, Points
from backtilt.pde.run import Unfit, Unsolvable
from backtilt.pde.study import Study

_MAX_PARTICLES = 1_000
_MARGIN = 1.1  # the variance must last this much longer than the horizon, or its mean would settle too slowly
_STEPS = 400


@dataclass(frozen=True)
class Branching:
    """For a driver that is a polynomial in u, with coefficients in t and x."""

    name: ClassVar[str] = "branching"

    def solve(self, study: Study) -> None:
        if study.structure.degree_in_z:
            raise Unfit(self.name, "needs a driver without z or grad")
        if study.structure.degree_in_u == math.inf:
            raise Unfit(self.name, "needs a driver that is a polynomial in u, written with sums, products and powers")
        Course(study, lambda hops, _: Forest(study, hops)).follow()


class Forest:
    unbiased = True

    def __init__(self, study: Study, hops: Hops) -> None:
        self._hops, split, pilot = hops, hops.split, study.scout.pilot
        self._degree = degree = max(int(study.structure.degree_in_u), 1)
        nodes = np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1))
        unit = float(np.abs(pilot.values).mean()) or 1.0
        fit = np.linalg.inv(np.vander(nodes, increasing=True)) / unit ** np.arange(degree + 1)[:, None]

        def read(left: Array, state: Array) -> tuple[Array, Array]:
            """The data and the coefficients, which a polynomial's values at enough nodes give exactly."""
            return split.data(state), fit @ jax.vmap(lambda w: split.residual(left, state.astype(float), w))(
                unit * nodes
            )

        self._read = hops.plain(read)
        self._move = hops.noisy(lambda noises, left, state, time: split.hop(left, state, time, noises[0])[0])
        # The pilot's paths, and the same drawn in and spread out, stand for all the places that particles reach.
        centres = pilot.states.mean(axis=1, keepdims=True)
        states = np.concatenate([centres + by * (pilot.states - centres)[:, :512] for by in (0.5, 1, 1.5)], axis=1)
        shares = np.arange(KNOTS)[::-1, None] + study.run.generator().uniform(-0.5, 0.5, states.shape[:2])
        lefts = np.clip(shares / (KNOTS - 1), 1e-9, 1) * study.problem.horizon
        found = [self._read(left, rows.astype(hops.dtype)) for left, rows in zip(lefts, states, strict=True)]
        largest = np.nanmax(np.abs(np.concatenate([coefficients for _, coefficients in found])), axis=0)
        data = float(np.nanmax(np.abs(found[-1][0])))
        self._rates, self._particles = choose_rates(data, largest, split.rate, study.problem.horizon)

    def cost(self, level: int) -> float:
        return 4 * self._degree * self._particles

    def rows(self, level: int) -> int:
        return self._hops.size // 2 ** min(int(math.log2(self._particles / 8 + 1)), 2)

    def gap(self, level: int, chance: Chance, points: Points) -> np.ndarray:
        """F(w) − F(0). The mean product of k trees out of all that are grown at a point is a sample of wᵏ."""
        powers = np.zeros((self._degree + 1, len(points.left)))
        powers[0] = 1
        for tree in self._grow(chance, points.repeat(self._degree)).reshape(-1, self._degree).T:
            powers[1:] += tree * powers[:-1]
        ways = np.array([math.comb(self._degree, k) for k in range(self._degree + 1)])
        return (self._read(*points)[1] * powers.T / ways)[:, 1:].sum(axis=1)

    def _grow(self, chance: Chance, points: Points) -> np.ndarray:
        """A sample of w at each point, a generation at a time."""
        products, owners, clock = np.ones(len(points.left)), np.arange(len(points.left)), self._rates.sum()
        while owners.size:
            lives = np.minimum(chance.rng.exponential(1 / clock, owners.size), points.left)
            points = Points(points.left - lives, self._move(chance, *points, lives))
            data, coefficients = self._read(*points)
            children = chance.rng.choice(len(self._rates), owners.size, p=self._rates / clock)
            factors = np.where(points.left > 0, (coefficients / self._rates)[np.arange(owners.size), children], data)
            np.multiply.at(products, owners, factors * np.exp((self._hops.split.rate + clock) * lives))
            parents = np.repeat(np.arange(owners.size), children * (points.left > 0))
            points, owners = points.rows(parents), owners[parents]
        return products


def choose_rates(data: float, coefficients: np.ndarray, rate: float, horizon: float) -> tuple[np.ndarray, float]:
    """The rₖ with the least variance for their work, and the particles that a tree then has on average.

    Given bounds on the data and on each |aₖ|, a tree's second moment is at most v, where v(0) = data² and

        v′ = (2λ + Σrₖ) v + Σ aₖ² vᵏ / rₖ.

    At any one v the best rₖ is |aₖ| v^{(k−1)/2}, so those are tried for a range of v.
    """
    unit = data + coefficients[0] * horizon or 1.0
    powers, lasting = np.arange(len(coefficients)), _MARGIN * horizon
    scaled = coefficients * unit ** (powers - 1.0)
    levels = np.geomspace(1e-2, 1e2 * math.exp(max(rate * horizon, 0)), 80)[:, None]
    rates = np.maximum(scaled * levels ** (powers - 1), 0.005 / horizon)  # a term may be larger where none was seen
    moments, step = np.full(len(levels), (data / unit) ** 2), lasting / _STEPS
    exponents = (2 * rate + rates.sum(axis=1) + scaled[1] ** 2 / rates[:, 1]) * step / 2
    slope = lambda v: (scaled**2 * (powers != 1) / rates * v[:, None] ** powers).sum(axis=1)
    for _ in range(_STEPS):
        moments = moments * np.exp(exponents)
        moments = (moments + step * slope(moments + step / 2 * slope(moments))) * np.exp(exponents)
    growth = rates @ (powers - 1) * horizon
    particles = 1 + rates @ powers * horizon * np.where(growth == 0, 1, np.expm1(growth) / growth)
    costs = np.where(np.isfinite(moments) & (particles < _MAX_PARTICLES), moments * particles, np.inf)
    if not np.isfinite(costs[best := np.argmin(costs)]):
        raise Unsolvable(
            "the variance of a branching tree may be infinite at this horizon, whatever the rates of branching, so no "
            "interval would hold. The PDE itself may be fine: use picard or deep, or shorten the horizon."
        )
    return rates[best], float(particles[best])
