"""How a user's F is taken to go on past the largest float, and so which tails of an observable it can bound."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from backtilt.models import observables
from backtilt.risk.atoms import Atoms, Statistic, Unknowable


class Growth(ABC):
    """How F goes on past its table."""

    @abstractmethod
    def onward(self, rises: np.ndarray) -> np.ndarray:
        """How much farther log x must go for F to rise so much more."""

    @abstractmethod
    def bears(self, atoms: Atoms, y: Statistic) -> bool:
        """Whether E φ*(y) is finite, for the law that the atoms stand for."""


@dataclass(frozen=True)
class _Power(Growth):
    """F ends at `last`, and grows like x^`power`."""

    last: float
    power: float

    def onward(self, rises: np.ndarray) -> np.ndarray:
        return np.log1p(rises / self.last) / self.power

    def bears(self, atoms: Atoms, y: Statistic) -> bool:
        return atoms.tail(y).power > (1 + 1 / self.power) * (1 + 1e-3)


@dataclass(frozen=True)
class _Logarithmic(Growth):
    """F is a constant plus size·(log x/`end`)^`power`."""

    end: float
    size: float
    power: float

    def onward(self, rises: np.ndarray) -> np.ndarray:
        return self.end * np.expm1(np.log1p(rises / self.size) / self.power)

    def bears(self, atoms: Atoms, y: Statistic) -> bool:
        tail = atoms.tail(lambda values: self.end * (np.maximum(y(values), 0) / self.size) ** (1 / self.power))
        if math.isnan(tail.rate):
            raise Unknowable("the tail is too close to the heaviest that F allows to tell whether the bound is finite.")
        return tail.rate * (1 - 2 * tail.doubt) > 1


@dataclass(frozen=True)
class _Bounded(Growth):
    """φ′ never passes `top`."""

    top: float

    def onward(self, rises: np.ndarray) -> np.ndarray:
        return np.full(len(rises), np.inf)

    def bears(self, atoms: Atoms, y: Statistic) -> bool:
        return atoms.tail(lambda values: np.full(len(values), np.inf if y(values).max() > self.top else 0.0)).rate > 0


def growth_of(function: Callable[[Any], Any], end: float, unit: float, top: float) -> Growth:
    """From F at three values of log x, each twice the one before. Growth too slow to tell counts as none."""
    first, second, third = observables.each_number("f_sobolev", function, np.exp(end / np.array([4, 2, 1]))) / unit
    if not third - second > max(1e-9 * abs(third), 1.05 * (second - first)):
        return _Bounded(top)
    power = round(float(np.log2((third - second) / max(second - first, 1e-300))), 9)
    if power > 4 and second > 0:
        return _Power(third, 2 * math.log(third / second) / end)
    return _Logarithmic(end, (third - second) / (1 - 2**-power), power)
