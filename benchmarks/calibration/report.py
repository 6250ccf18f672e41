"""Runs and verdicts as text."""

from dataclasses import fields

from backtilt.estimate import Parts
from benchmarks.calibration.case import Case
from benchmarks.calibration.judge import Criterion
from benchmarks.calibration.runs import Run

_PARTS = [field.name for field in fields(Parts) if field.name not in ("quadrature", "optimisation")]
_ROW = "{:<21} {:>4} {:<7} {:<10} {:>7} {:>8} {:>8} {:>6}" + " {:>9}" * len(_PARTS) + " {:>8} {:>7}  {}"
HEADER = _ROW.format(
    "name", "d", "setting", "status", "seconds", "error", "half", "e/half", *_PARTS, "gradient", "covered", ""
).rstrip()


def run_line(run: Run) -> str:
    show = lambda number, style: "-" if number is None else format(number, style)
    return _ROW.format(
        run.name,
        run.dim,
        run.setting,
        run.status,
        show(run.seconds, ".1f"),
        show(run.error, "+.1e"),
        show(run.half_width, ".1e"),
        show(run.half_widths_off, ".2f"),
        *(show((run.parts or {}).get(part), ".1e") for part in _PARTS),
        show(run.gradient_error, ".1e"),
        show(run.gradient_covered, ".0%"),
        run.reason or ("MISS" if (run.half_widths_off or 0) > 1 else ""),
    ).rstrip()


def criterion_line(criterion: Criterion) -> str:
    return f"{'pass' if criterion.passed else 'FAIL'}  {criterion.name}: {criterion.finding}"


def case_line(case: Case) -> str:
    return (
        f"{case.name:<21} {case.family:<12} d = {case.dim:<4} tight = {case.tight:.0e}  "
        f"u = {case.truth.value:.10g} ± {case.truth.uncertainty:.0e}"
    )
