"""The sets of models that a bound ranges over. Q is an alternative, P the baseline."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.models.arguments import number, numbers, real

MAX_BUDGETS = 10_000
#: The range of a budget that is not 0.
LEAST, MOST = 1e-28, 1e100


class Ball(ABC):
    """All models within `budget` of the baseline. A list of budgets stands for a ball of each size."""

    _key: ClassVar[str] = "budget"
    order = 1.0

    def __init__(self, budget: Any) -> None:
        self.budgets = numbers(self._key, budget)
        if self.budgets.ndim > 1 or not 0 < self.budgets.size <= MAX_BUDGETS:
            found = describe(self.budgets.shape)
            raise InputError(self._key, f"must be one number or a list of 1 to {MAX_BUDGETS:,}, got {found}.")
        if self.budgets.min() < 0:
            raise InputError(self._key, f"cannot be negative, got {self.budgets.min():g}.")
        if (outside := self.budgets[(self.budgets != 0) & ((self.budgets < LEAST) | (self.budgets > MOST))]).size:
            raise InputError(self._key, f"must be 0, or between {LEAST:g} and {MOST:g}, got {outside[0]:g}.")

    @property
    def budget(self) -> float:
        return float(self.budgets)

    @property
    def is_point(self) -> bool:
        """Whether it holds the baseline alone."""
        return self.budget == 0

    def sized(self, budget: float) -> Self:
        ball = copy.copy(self)
        ball.budgets = np.asarray(budget)
        return ball

    @property
    @abstractmethod
    def measure(self) -> str:
        """The name of what the budget limits."""

    def __str__(self) -> str:
        return f"{self.measure} ≤ {', '.join(f'{budget:.6g}' for budget in self.budgets.flat)}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self})"


class Reweighting(Ball):
    """Models that give the baseline's outcomes other probabilities: those with D_order(Q‖P) ≤ `divergence`."""

    @property
    def divergence(self) -> float:
        return self.budget

    def budget_for(self, divergence: float) -> float:
        """The inverse of `divergence`."""
        return divergence

    def scaled_divergence(self, order: float) -> float:
        """A bound on D_order(Q‖P)/order over the ball, for any order; below 0 that is D_β(P‖Q)/β, β = 1 − order."""
        return self.divergence / order if 0 < order <= self.order * (1 + 1e-12) else math.inf


class KL(Reweighting):
    """Relative entropy E_Q log(dQ/dP) at most `budget`, in nats."""

    measure = "relative entropy"


NO_BUDGET = KL(0.0)


class KLRate(Ball):
    """Relative entropy at most `rate` for each unit of time, or each site of a lattice, in nats.

    Over a horizon T that is rate × T in all, and up to a stopping time τ it is rate × E_Q τ. `plus` is added to those.
    """

    _key = "rate"
    measure = "relative entropy rate"

    def __init__(self, rate: Any, plus: float = 0.0) -> None:
        super().__init__(rate)
        self.plus = number("plus", plus, zero=True)
        if self.plus and not LEAST <= self.plus <= MOST:
            raise InputError("plus", f"must be 0, or between {LEAST:g} and {MOST:g}, got {self.plus:g}.")

    @property
    def is_point(self) -> bool:
        """A rate of 0 holds every phase of a lattice."""
        return False

    def __str__(self) -> str:
        return super().__str__() + (f", plus {self.plus:.6g} in all" if self.plus else "")


class Renyi(Reweighting):
    """Rényi divergence D_α(Q‖P) = log E_P (dQ/dP)^α / (α − 1) at most `budget`, for α = `order` from 1."""

    def __init__(self, budget: Any, order: float = 2.0) -> None:
        super().__init__(budget)
        self.order = real("order", order)
        if not 1 <= self.order <= 1e6:
            raise InputError(
                "order",
                f"must lie between 1 and 1e6, got {self.order:g}. Below 1 the ball holds models that put weight "
                "where the baseline has none, so the baseline alone gives no bound.",
            )

    @property
    def measure(self) -> str:
        return f"Rényi divergence of order {self.order:g}"


class CressieRead(Renyi):
    """(E_P (dQ/dP)^k − 1)/(k (k − 1)) at most `budget`, for k = `order` from 1, which is relative entropy."""

    @property
    def divergence(self) -> float:
        k = self.order
        return math.log1p(k * (k - 1) * self.budget) / (k - 1) if k > 1 else self.budget

    def budget_for(self, divergence: float) -> float:
        k = self.order
        return _expm1((k - 1) * divergence) / (k * (k - 1)) if k > 1 else divergence

    @property
    def measure(self) -> str:
        return f"Cressie-Read divergence of order {self.order:g}"


class ChiSquare(Reweighting):
    """χ² = E_P (dQ/dP − 1)² at most `budget`."""

    order = 2.0
    measure = "χ² divergence"

    @property
    def divergence(self) -> float:
        return math.log1p(self.budget)

    def budget_for(self, divergence: float) -> float:
        return _expm1(divergence)


def _expm1(x: float) -> float:
    return math.expm1(x) if x < 700 else math.inf


class AllRenyi(Reweighting):
    """D_α ≤ α·`budget` at every order α, both from Q to P and from P to Q.

    This is what a change of drift gives, or a Gaussian's shift by √(2·budget) standard deviations. It holds rare
    events far more tightly than a relative entropy of the same size. Its bounds are outer ones.

    Args:
        profile: in place of the constant 1, a function of α by which the budget is multiplied to bound
            D_α(Q‖P)/α. For α < 0 it is to bound D_β(P‖Q)/β, with β = 1 − α.
    """

    def __init__(self, budget: Any, profile: Callable[[float], float] | None = None) -> None:
        super().__init__(budget)
        if profile is not None and not callable(profile):
            raise InputError("profile", f"must be a function of the order, got {profile!r}.")
        self._profile = profile

    @property
    def divergence(self) -> float:
        return self.scaled_divergence(1.0)

    def scaled_divergence(self, order: float) -> float:
        return self.budget and self.budget * (1.0 if self._profile is None else self._profile(order))

    @property
    def measure(self) -> str:
        return f"every Rényi divergence over its order{'' if self._profile is None else ' and its profile'}"


class Wasserstein(Ball):
    """Models reached by moving the baseline's points a distance whose mean `order`-th power is at most
    `radius`^`order`. The radius is in the units of the data, and the models may hold values that never occurred."""

    _key = "radius"

    def __init__(self, radius: Any, order: float = 1.0) -> None:
        super().__init__(radius)
        self.order = real("order", order)
        if not 1 <= self.order <= 16:
            raise InputError("order", f"must lie between 1 and 16, got {self.order:g}.")

    @property
    def measure(self) -> str:
        return f"Wasserstein distance of order {self.order:g}"
