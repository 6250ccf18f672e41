"""A solution in a few lines, with only the digits that mean something."""

import textwrap
from dataclasses import asdict

from backtilt.cli.output import labelled
from backtilt.estimate import Estimate, plus_minus
from backtilt.pde.solution import GradientEstimate, Solution

_COORDINATES = 3


def summarise(solution: Solution, interrupted: bool = False) -> str:
    estimate = solution.estimate
    rows = [("u(T, x0)" if solution.problem.forward else "u(0, x0)", _value(estimate))]
    rows.append(("status", _status(estimate, interrupted)))
    if estimate.parts and (parts := {name: size for name, size in asdict(estimate.parts).items() if size}):
        rows.append(("made of", " + ".join(f"{name.replace('_', ' ')} {size:.1e}" for name, size in parts.items())))
    if estimate.note:
        rows.append(("note", estimate.note))
    if solution.gradient_estimate:
        rows.append(("gradient", _gradient(solution.gradient_estimate)))
    if solution.trained_value is not None:
        rows.append(("trained u0", f"{solution.trained_value:.5g} (the network's parameter, with no interval)"))
    rows.append(("method", f"{solution.method}, {solution.seconds:.1f} s"))
    return labelled(rows)


def _value(estimate: Estimate) -> str:
    if estimate.value is None:
        return "unknown"
    if estimate.status == "unreliable":
        return f"unknown (the last figure seen was {estimate.value:.3g})"
    return f"{plus_minus(estimate.value, estimate.half_width)} ({estimate.confidence:.0%} interval)"


def _status(estimate: Estimate, interrupted: bool) -> str:
    if estimate.status == "unreliable":
        return textwrap.fill(f"unreliable: {estimate.reason}", 88, break_on_hyphens=False)
    if estimate.status == "limit":
        cause = "interrupted" if interrupted else "stopped"
        return f"limit: {cause} with an interval that is wider than asked, and still holds"
    return "converged"


def _gradient(gradient: GradientEstimate) -> str:
    count, half_widths = len(gradient.value), (gradient.high - gradient.low) / 2
    shown = range(min(count, _COORDINATES))
    lines = [f"x[{j}]: {plus_minus(gradient.value[j], half_widths[j])}" for j in shown]
    if count > _COORDINATES:
        lines.append(f"and {count - _COORDINATES:,} more, in --json")
    return "\n".join(lines)
