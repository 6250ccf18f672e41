"""Bounds in a few lines."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from backtilt.cli.output import labelled, printable
from backtilt.cli.subjects import Subject
from backtilt.estimate import Estimate
from backtilt.risk.results import Bound, Bounds, Curve, Stress

Rows = Iterator[tuple[str, str]]
_KINDS = {
    "tight": "",
    "inner": "An inner bound: a model in the ball attains it, and the search may have missed a worse one.",
    "outer": "An outer bound: no model in the ball passes it, but the true extreme may be nearer.",
}
_REGIMES = {
    "saturated": "This is the end of the range: a larger budget moves it no further.",
    "boundary": "No one model attains it: it is approached by putting ever less weight ever farther out.",
    "mixture": "The worst case is a mixture of two phases. Here the bound grows in a straight line with the budget.",
}


def bounds_in(found: Bounds | Curve | Stress) -> list[Estimate]:
    if isinstance(found, Stress):
        return [found.baseline, found.budget]
    if isinstance(found, Curve):
        return [bound for point in found for bound in bounds_in(point)]
    return [found.baseline, found.lower, found.upper, *([found.alternative.value] if found.alternative else [])]


def summarise(found: Bounds | Curve | Stress, subject: Subject, more: list[tuple[str, str]]) -> str:
    first = found[0] if isinstance(found, Curve) else found
    prefix = "discounted payoff: " if first.baseline.method else ""
    rows = [("read", _filled(printable(subject.read))), ("quantity", prefix + subject.quantity(first))]
    if isinstance(found, Curve):
        rows += _curve(found, subject)
    else:
        rows += _stress(found, subject) if isinstance(found, Stress) else _pair(found, subject)
    if subject.pressure is not None:
        rows.append(("pressure", f"{subject.pressure:.10g} per site, for the baseline"))
    rows += [(label, _filled(text)) for label, text in [*more, ("note", first.note or "")] if text]
    return labelled(rows)


def _filled(*sentences: str | None) -> str:
    return "\n".join(textwrap.fill(text, 100, break_on_hyphens=False) for text in sentences if text)


def _estimate(bound: Bound, *, regime: bool = True) -> str:
    if bound.status == "unreliable":
        own = None if bound.sample_value is None else f"For the sample itself it is {bound.sample_value:.6g}."
        return _filled(f"unreliable: {bound.reason}", own)
    facts = [] if bound.is_exact else [f"{bound.confidence:.0%} interval", bound.status]
    if bound.effective_size is not None:
        facts.append(f"effective sample size {bound.effective_size:,.0f}")
    if bound.method:
        facts.append(f"by {'the deep method' if bound.method == 'deep' else bound.method}")
    figures = f"{bound.figures} ({', '.join(facts)})" if facts else bound.figures
    check = f"A simulated model in the ball attains {bound.attained.figures}." if bound.attained else None
    return _filled(figures, check, bound.note, _KINDS[bound.kind], _REGIMES.get(bound.regime) if regime else None)


def _pair(found: Bounds, subject: Subject) -> Rows:
    yield "budget", _filled(f"{found.ball}: {found.reading}", subject.meaning(found))
    yield "lower", _estimate(found.lower)
    yield "baseline", _estimate(found.baseline, regime=False)
    yield "upper", _estimate(found.upper)
    if alternative := found.alternative:
        yield "other drift", _filled(f"mean {alternative.value}", f"relative entropy {alternative.budget}")
    if loose := found.from_moments:
        lines = [f"{name:<19}{_interval(ends, found)}" for name, ends in loose.items()]
        whose = "the sample's own" if found.baseline.sample_value is not None else "the"
        yield "looser", "\n".join([f"from {whose} moments and range alone:", *lines])


def _interval(ends: tuple[float, float], found: Bounds) -> str:
    """To a thousandth of the distance from the baseline."""
    centre = found.baseline.value or 0.0
    reach = min((abs(end - centre) for end in ends if end != centre), default=1.0)
    digits = min(4 + max(round(math.log10(abs(centre) / reach + 1)), 0), 15)
    return f"[{ends[0]:z.{digits}g}, {ends[1]:z.{digits}g}]"


def _curve(curve: Curve, subject: Subject) -> Rows:
    largest = curve[int(curve.budgets.argmax())]
    extent = f"{largest.ball.measure} up to {largest.ball.budget:.6g}: {largest.reading}"
    yield "budget", _filled(extent, subject.meaning(largest))
    yield "baseline", _estimate(curve.baseline, regime=False)
    table = [("budget", "lower", "upper"), *((f"{p.ball.budget:.4g}", p.lower.figures, p.upper.figures) for p in curve)]
    widths = [max(map(len, column)) + 3 for column in zip(*table, strict=True)]
    yield "curve", "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in table)
    for name in ("lower", "upper"):
        bounds = [(point.ball.budget, getattr(point, name)) for point in curve]
        remarks = (each for each in bounds if each[1].reason or each[1].note or each[1].kind != "tight")
        if remark := next(remarks, None):
            yield name, f"at {remark[0]:.4g}:\n{_estimate(remark[1])}"


def _stress(found: Stress, subject: Subject) -> Rows:
    yield "baseline", _estimate(found.baseline, regime=False)
    yield "to reach", f"{found.value:.10g}, the least {found.ball.measure} is"
    kind = {"inner": "A smaller budget may do.", "outer": "A larger budget may be needed."}.get(found.budget.kind)
    plain = _estimate(replace(found.budget, kind="tight"), regime=False)
    yield "budget", "\n".join(filter(None, [plain, _filled(kind, found.reading, subject.meaning(found))]))
