"""Each kind of question: the call to backtilt, and its estimates beside their truths."""

import math
from collections.abc import Callable

import backtilt as bt
from backtilt.estimate import Estimate
from benchmarks.path_bounds.laws import Law, event_bound, event_bound_all_renyi

Rows = list[tuple[str, float, Estimate]]
#: Takes the seed and the time limit, by name.
Question = Callable[..., Rows]
RTOL, RARE_RTOL = 0.005, 0.02


def _rows(found, baseline: float, bound: Callable[[int], float]) -> Rows:
    return [("baseline", baseline, found.baseline), ("lower", bound(-1), found.lower), ("upper", bound(1), found.upper)]


def mean(problem: bt.PDE, law: Law, budget: float) -> Question:
    return lambda **run: _rows(
        bt.bounds(problem, bt.KL(budget), rtol=RTOL, **run), law.mean, lambda side: law.bound(budget, side)
    )


def curve(problem: bt.PDE, law: Law, budgets: list[float]) -> Question:
    def ask(**run) -> Rows:
        found = bt.bounds(problem, bt.KL(budgets), rtol=RTOL, **run)
        rows = [("baseline", law.mean, found.baseline)]
        for budget, point in zip(budgets, found, strict=True):
            rows.append((f"lower {budget:g}", law.bound(budget, -1), point.lower))
            rows.append((f"upper {budget:g}", law.bound(budget, 1), point.upper))
        return rows

    return ask


def averse(problem: bt.PDE, law: Law, beta: float, budget: float, order: float | None = None) -> Question:
    """In a Rényi ball of this order, or with none, of every order."""
    ball = bt.Renyi(budget, order) if order else bt.AllRenyi(budget)
    divergence = lambda alpha: budget if order is None else budget / alpha if 0 < alpha <= order else math.inf
    return lambda **run: _rows(
        bt.bounds(problem, ball, bt.RiskSensitive(beta), rtol=RTOL, **run),
        law.risk_sensitive(beta),
        lambda side: law.renyi_bound(beta, divergence, side),
    )


def chance(problem: bt.PDE, p: float, budget: float, *, all_renyi: bool = False, **event: float) -> Question:
    ball, bound = (bt.AllRenyi(budget), event_bound_all_renyi) if all_renyi else (bt.KL(budget), event_bound)
    return lambda **run: _rows(
        bt.bounds(problem, ball, bt.Probability(**event), rtol=RARE_RTOL, **run), p, lambda side: bound(p, budget, side)
    )


def reverse(problem: bt.PDE, law: Law, value: float) -> Question:
    def ask(**run) -> Rows:
        found = bt.reverse_stress(problem, value, rtol=2 * RTOL, **run)
        return [("baseline", law.mean, found.baseline), ("budget", law.rate(value), found.budget)]

    return ask


def drift(problem: bt.PDE, law: Law, other: object, entropy: float, own_mean: float) -> Question:
    """The bounds are judged at the budget that backtilt took, which is the top of the entropy's interval."""

    def ask(**run) -> Rows:
        found = bt.bounds(problem, bt.Drift(other), rtol=RTOL, **run)
        named = [("entropy", entropy, found.alternative.budget), ("own mean", own_mean, found.alternative.value)]
        return named + _rows(found, law.mean, lambda side: law.bound(found.ball.budget, side))

    return ask
