"""Bounds and their inverse, for any baseline."""

import math
from dataclasses import replace

from backtilt.errors import InputError
from backtilt.estimate import Parts, Tolerance
from backtilt.risk.atoms import SIDES, Side
from backtilt.risk.balls import LEAST, MOST, NO_BUDGET, Ball, KLRate
from backtilt.risk.baselines import Baseline
from backtilt.risk.quantities import Correlation, Quantity, Skewness
from backtilt.risk.results import Bound, Bounds, Curve, Stress
from backtilt.risk.roots import crossing


def find_bounds(baseline: Baseline, quantity: Quantity, ball: Ball, tolerance: Tolerance) -> Bounds | Curve:
    budgets = sorted(set(ball.budgets.flat))  # each starts from the work done for the last
    middle = _begin(baseline, quantity, ball, 1 + 2 * len(budgets))

    def at(ball: Ball) -> Bounds:
        extreme = lambda side: middle if ball.is_point else _outside(baseline.bound(quantity, ball, side), middle, side)
        lower, upper = map(extreme, SIDES)
        centre, lower, upper = (_judged(bound, baseline, quantity, tolerance) for bound in (middle, lower, upper))
        return baseline.explained(Bounds(quantity, ball, centre, lower, upper, baseline.summary, baseline.note))

    found = {budget: at(ball.sized(budget)) for budget in budgets}
    points = [found[budget] for budget in ball.budgets.flat]
    return Curve(points) if ball.budgets.ndim else points[0]


def _begin(baseline: Baseline, quantity: Quantity, ball: Ball, count: int) -> Bound:
    """The baseline's own value, if it can answer the question."""
    if isinstance(ball, KLRate) and not baseline.takes_rates:
        raise InputError(
            "ball", "is a budget per unit of time. Use --kl, or KL in Python, for the whole of this model."
        )
    baseline.prepare(quantity, ball, count)
    return baseline.bound(quantity, NO_BUDGET, 1)


def _outside(bound: Bound, middle: Bound, side: Side) -> Bound:
    """The baseline is in the ball, so a bound that noise or rounding has put inside it is moved out to it.

    If noise cannot explain that, the bound is wrong.
    """
    if bound.value is None or middle.value is None or side * bound.value >= side * middle.value:
        return bound
    if bound.low is None or bound.high is None:
        return replace(bound, value=middle.value)
    if abs(bound.value - middle.value) > 3 * (bound.half_width + middle.half_width) + 1e-9 * abs(middle.value) + 1e-14:
        return Bound.unreliable(f"the search gave {bound.value:.6g}, inside the baseline's value, so it has failed.")
    return replace(bound, value=middle.value, low=min(bound.low, middle.value), high=max(bound.high, middle.value))


def _judged(bound: Bound, baseline: Baseline, quantity: Quantity, tolerance: Tolerance) -> Bound:
    size = 1.0 if isinstance(quantity, Skewness | Correlation) else baseline.size if quantity.limits[0] else 0.0
    return bound.judged(tolerance, size)


def find_stress(baseline: Baseline, quantity: Quantity, ball: Ball, value: float, tolerance: Tolerance) -> Stress:
    """The budget at which the bound gets to `value`. Its interval runs between where the bound's two ends do."""
    middle = _judged(_begin(baseline, quantity, ball, 2), baseline, quantity, tolerance)
    result = lambda budget: Stress(quantity, ball, value, middle, budget, baseline.note)
    if middle.value is None:
        return result(middle)
    side: Side = 1 if value >= middle.value else -1
    known: dict[float, Bound] = {0.0: middle} if ball.is_point else {}
    nearby = baseline.near(quantity, ball, value, side)

    def at(budget: float) -> Bound:
        if budget not in known:
            known[budget] = nearby.bound(quantity, ball.sized(budget), side)
        return known[budget]

    def needed(end: str, start: float, accuracy: float) -> float:
        def surplus(budget: float) -> float:
            bound = at(min(budget, MOST))
            figure = getattr(bound, end)
            if figure is None:  # past what can be trusted, the interval could end anywhere
                figure = math.inf * side if bound.value is None or end == outward else bound.value
            return max(min(side * (figure - value), 1e300), -1e300) or 1e-300

        if surplus(0.0) > 0:
            return 0.0
        below, above = crossing(lambda budget: 1.0 if budget < LEAST else surplus(budget), start, accuracy)
        return above if below else 0.0

    outward, inward = ("high", "low") if side > 0 else ("low", "high")
    budget = needed("value", 1.0, 1e-13)
    found = at(min(budget, MOST) if budget else 1e-9 * (value != middle.value))
    described = replace(found, value=budget, sample_value=None if found.sample_value is None else budget, note=None)
    if budget == 0 and value != middle.value:  # what was found goes past the value
        described = replace(described, find_worst=None)
    if budget == math.inf and found.status != "unreliable":
        if found.sample_value is not None or side * getattr(found, outward) >= side * value:
            reason = "the value outruns the sample: no reweighting of what was drawn gets there, but the law's might."
            if baseline.takes_rates:
                reason = "the value is too near the end of the range to tell whether any model gets there."
            return result(replace(Bound.unreliable(reason), sample_value=found.sample_value and math.inf))
        described = replace(described, find_worst=None, note="No model with the baseline's outcomes gets there.")
    if found.value is None:
        return result(found)
    if found.regime == "infinite":
        return result(replace(Bound.exact(0.0), regime="infinite", note=found.note))
    if found.low is None or found.high is None:
        return result(described)
    low = high = budget
    if found.low < found.high and budget < math.inf:
        accuracy = 1e-3 * min((found.high - found.low) / (abs(value - middle.value) + 1e-300), 1) + 1e-13
        low, high = (needed(end, budget or 1e-3, accuracy) for end in (outward, inward))
        if high < math.inf and (far := at(high)).status == "unreliable":
            return result(replace(described, low=None, high=None, parts=None, status="unreliable", reason=far.reason))
        low, high = min(low, budget), max(high, budget)
    part = "sampling" if found.parts and found.parts.sampling else "quadrature"
    parts = Parts(**{part: (high - low) / 2 if high > low else 0.0})
    return result(replace(described, low=low, high=high, parts=parts).judged(tolerance, 0.0))
