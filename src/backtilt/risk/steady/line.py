"""The constants of dX = −W′(X) dt + √2 dB on a line, each rounded up.

A function is its interpolant between the cells' edges, harmonic for the dynamics, plus a part that is 0 on them. Their
energies add. The first has no more variance than on the chain of the edges, and the second has a small constant of
its own. So the chain's constants plus that one bound the line's, on any grid.

On a tail where W′ ≥ κ, Hardy's inequality gives the constant 4/κ², at the price of a weight 2 exp(−W)/κ on its edge.
"""

import math
from functools import cached_property

import numpy as np

from backtilt.errors import InputError
from backtilt.models import observables
from backtilt.models.steady import Potential
from backtilt.risk.atoms import log_sum
from backtilt.risk.markov.logs import log_difference
from backtilt.risk.markov.systems import EPS
from backtilt.risk.steady.cells import DEFECTS, MOST_CELLS, WEIGHTS, Cells
from backtilt.risk.steady.ladders import relaxation_time
from backtilt.risk.steady.survey import survey

#: The widest cell, over the root of the Poincaré constant. Half its square is about what the constant is too large by.
_WIDEST = 4e-3


class Line:
    def __init__(self, potential: Potential) -> None:
        self.potential, self.flanks = potential, survey(potential)
        left, right = self.flanks
        heights = potential(edges := np.append(left.core[:0:-1], right.core))
        floors = np.maximum(np.minimum.accumulate(heights), np.minimum.accumulate(heights[::-1])[::-1])
        if (heights - floors).max() > 1000:  # too high even for the cells to follow
            raise _too_high()
        cells = Cells.between(potential, edges)
        widest = max(_WIDEST * math.sqrt(self._relaxation_time(cells)), 2 * cells.widths.sum() / MOST_CELLS)
        self.cells = cells.split(np.ceil(cells.widths / widest).astype(int))
        self.log_total = log_sum(self.cells.log_masses)

    def _relaxation_time(self, cells: Cells) -> float:
        masses = cells.gathered()
        for edge, flank in zip((0, -1), self.flanks, strict=True):
            masses[edge] = np.logaddexp(masses[edge], np.log(2 / flank.slope) - cells.heights[edge, edge])
        found = _chain_time(cells, masses)
        if not found < 1e300:
            raise _too_high()
        if not found > 1e-280:
            raise InputError("potential", "has a law so narrow that its variance underflows. Change the unit of x.")
        return found

    @property
    def least_poincare(self) -> float:
        """About the constant with the tails cut off, and under it. The line's own is no smaller."""
        return 0.99 * _chain_time(self.cells, self.cells.gathered())

    @cached_property
    def _margin(self) -> float:
        lost = sum(math.exp(flank.lost - self.log_total) for flank in self.flanks)
        return 1 + 4 * self.cells.error + 100 * lost + 16 * EPS * float(np.abs(self.cells.heights).max()) + 1e-8

    @cached_property
    def poincare(self) -> float:
        tails = (2 / min(flank.slope for flank in self.flanks)) ** 2
        return max(self._relaxation_time(self.cells) + self.cells.inner_constant, tails) * self._margin

    def asymptotic_variance(self) -> float:
        """2 ∫ Φ² exp(W), where Φ gathers the centred observable times exp(−W). Infinite if the tails have a say."""
        cells = self.cells.refined(lambda cells: 100 * np.exp(self._centred(cells)[1] - self.log_total))
        values, defects, scale = self._centred(cells)
        squares = np.log(cells.widths * ((values**2 * cells.densities) @ WEIGHTS)) - cells.floors - self.log_total
        edges = [edge for edge, flank in zip((0, -1), self.flanks, strict=True) if flank.tail.size]
        if not (np.isfinite(values).all() and (squares[edges] < -40).all()):
            return math.inf
        up, down = (cells.gathered(np.maximum(sign * values, 0)) for sign in (1, -1))
        # The error of the mean is spread as the weight is.
        doubt = np.log(np.exp(log_sum(defects) - self.log_total) + 1e-13) + cells.gathered(1 + np.abs(values))
        doubt = np.logaddexp(doubt, np.logaddexp(np.append(defects, -np.inf), np.append(-np.inf, defects)))
        # A sum of logarithms loses its small terms if they carry a large constant of W.
        up, down, doubt = (each - self.log_total for each in (up, down, doubt))
        flows = np.minimum(_flows(up, down, doubt), _flows(up[::-1], down[::-1], doubt[::-1])[::-1])
        between = float(np.exp(log_sum(2 * flows + (cells.log_resistances + self.log_total))))
        return 2 * scale**2 * (between + cells.inner_constant) * self._margin

    def _centred(self, cells: Cells) -> tuple[np.ndarray, np.ndarray, float]:
        """The observable in standard units, the logarithm of each cell's error in its integral, and the unit."""
        values = observables.each_number("observable", self.potential.observable, cells.points)
        weights = np.exp(np.log(cells.widths) - cells.floors - self.log_total)[:, None] * cells.densities * WEIGHTS
        for _ in range(2):  # a second pass keeps the digits of a large offset
            values = values - np.sum(weights * values) / weights.sum()
        scale = math.sqrt(np.sum(weights * values**2))
        defects = np.log(cells.widths * np.abs((values / scale * cells.densities) @ DEFECTS)) - cells.floors
        return values / scale, defects, scale


def _chain_time(cells: Cells, masses: np.ndarray) -> float:
    return relaxation_time(-cells.log_resistances - masses[:-1], -cells.log_resistances - masses[1:])


def _too_high() -> InputError:
    return InputError(
        "potential",
        "has a barrier so high that the time to cross it does not fit in a float. Give the interval of one well, or "
        "raise the temperature.",
    )


def _flows(up: np.ndarray, down: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """The most that |Σ (up − down)| can be up to each edge but the last, all in logarithms."""
    up, down, doubt = (np.logaddexp.accumulate(each[:-1]) for each in (up, down, doubt))
    return np.logaddexp(log_difference(np.maximum(up, down), np.minimum(up, down)), doubt)
