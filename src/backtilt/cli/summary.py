"""A solution, or several side by side, in a few lines, with only the digits that mean something."""

from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context

from backtilt.cli.output import labelled, paragraph
from backtilt.estimate import Estimate, plus_minus
from backtilt.pde.compare import Comparison
from backtilt.pde.findings import GradientEstimate
from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.solution import Solution

_COORDINATES = 3


def summarise(solution: Solution, interrupted: bool = False) -> str:
    estimate = solution.estimate
    rows = [(_answer(solution), _value(estimate))]
    rows.append(("status", _status(estimate, interrupted)))
    if estimate.parts and (parts := {name: size for name, size in asdict(estimate.parts).items() if size}):
        rows.append(("made of", " + ".join(f"{name.replace('_', ' ')} {size:.1e}" for name, size in parts.items())))
    if estimate.note:
        rows.append(("note", estimate.note))
    if solution.gradient_estimate:
        rows.append(("gradient", _gradient(solution.gradient_estimate)))
    if (error := solution.region_error) and error.value.high is not None:
        lines = [f"u: {_share(error.value)}", *([f"gradient: {_share(error.gradient)}"] if error.gradient else [])]
        rows.append(("region", "\n".join(["relative L2 error over all its points and times", *lines])))
    if solution.trained_value is not None:
        rows.append(("trained u0", f"{solution.trained_value:.5g} (the network's parameter, with no interval)"))
    rows.append(("method", f"{solution.method}, {solution.seconds:.1f} s on {solution.device}"))
    if solution.choice:
        rows.append(("why", paragraph(solution.choice)))
    return labelled(rows)


def _share(error: Estimate) -> str:
    assert error.value is not None
    assert error.high is not None
    two_digits = lambda share, rounding: Context(2, rounding).create_decimal_from_float(100 * share)
    about, most = two_digits(error.value, ROUND_HALF_EVEN), two_digits(error.high, ROUND_CEILING)
    return f"about {about:f}%, and at most {most:f}% ({error.confidence:.0%})"


def accuracy(solution: Solution) -> str:
    """What is known of the error of the solution as a function."""
    if error := solution.region_error:
        return f"Over the region, the relative L2 error of u is {_share(error.value)}."
    if isinstance(solution.problem, HamiltonJacobi):
        return "Each value is within the tolerance that was asked for."
    return "The error away from x0 was not measured. Solve over a [region] to have it measured."


def tabulate(comparison: Comparison) -> str:
    solutions = comparison.solutions
    rows = [("method", f"{_answer(solutions[0])}, 95% interval", "status", "seconds")]
    for each in solutions:
        value, status = each.estimate.value, each.estimate.status
        figures = "unknown" if value is None or status == "unreliable" else plus_minus(value, each.estimate.half_width)
        rows.append((each.method, figures, status, f"{each.seconds:.1f}"))
    width = max(len(row[1]) for row in rows)
    table = [f"{name:<14}{figures:<{width}}  {status:<10}{seconds:>9}" for name, figures, status, seconds in rows]
    notes = [f"{each.method} is unreliable: {each.estimate.reason}" for each in solutions if each.estimate.reason]
    for why in dict.fromkeys(comparison.unfit.values()):
        *others, last = (name for name in comparison.unfit if comparison.unfit[name] == why)
        notes.append(f"{', '.join(others)} and {last} do not fit: each {why}." if others else f"{last} {why}.")
    return "\n\n".join(["\n".join(table), paragraph(_verdict(comparison)), "\n".join(map(paragraph, notes))]).rstrip()


def _verdict(comparison: Comparison) -> str:
    if comparison.agree is None:
        return "Fewer than two methods gave an interval, so there is nothing to compare."
    if comparison.agree:
        return "The methods agree: their intervals share a point."
    pairs = "; ".join(" and ".join(pair) for pair in comparison.disagreements)
    return (
        f"The methods DISAGREE: the intervals of {pairs} share no point. Two sound intervals do that by chance "
        "at most once in 20 times. If it happens with another --seed too, trust neither."
    )


def _answer(solution: Solution) -> str:
    if isinstance(solution.problem, HamiltonJacobi):
        return "φ(T, x0)"
    if solution.problem.steady:
        return "u(x0)"
    return "u(T, x0)" if solution.problem.forward else "u(0, x0)"


def _value(estimate: Estimate) -> str:
    if estimate.value is None:
        return "unknown"
    if estimate.status == "unreliable":
        return f"unknown (the last figure seen was {estimate.value:.3g})"
    if estimate.is_exact:
        return estimate.figures
    return f"{plus_minus(estimate.value, estimate.half_width)} ({estimate.confidence:.0%} interval)"


def _status(estimate: Estimate, interrupted: bool) -> str:
    if estimate.status == "unreliable":
        return paragraph(f"unreliable: {estimate.reason}")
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
