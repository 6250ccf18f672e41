"""What a set of runs must show for the intervals to count as calibrated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from benchmarks.calibration.runs import Run

MISS_RATE = 0.05
SIGNIFICANCE = 0.01
MOST_HALF_WIDTHS = 3
MOST_UNRELIABLE = 0.05
MOST_WIDTH_OVER_ERROR = 10
#: The coordinates of one gradient miss together, so no binomial test applies; this leaves room for chance.
LEAST_GRADIENT_COVERAGE = 0.9


@dataclass(frozen=True)
class Criterion:
    name: str
    passed: bool
    finding: str


def judge(runs: Sequence[Run]) -> list[Criterion]:
    bounded = [run for run in runs if run.half_widths_off is not None]
    if not bounded:
        return [Criterion("intervals", False, f"none in {len(runs)} runs")]
    return [_misses(bounded), _worst(bounded), _unreliable(runs), _width(bounded), _gradients(bounded)]


def _misses(runs: Sequence[Run]) -> Criterion:
    misses = sum(not run.half_widths_off <= 1 for run in runs)  # NaN is a miss
    chance = float(binom.sf(misses - 1, len(runs), MISS_RATE))
    finding = f"{misses} of {len(runs)}; chance of so many {chance:.2g} (at least {SIGNIFICANCE})"
    return Criterion("misses", chance >= SIGNIFICANCE, finding)


def _worst(runs: Sequence[Run]) -> Criterion:
    run = runs[np.argmax([run.half_widths_off for run in runs])]
    finding = f"{run.half_widths_off:.2f} half-widths, {run.name} {run.setting} (at most {MOST_HALF_WIDTHS})"
    return Criterion("worst error", run.half_widths_off <= MOST_HALF_WIDTHS, finding)


def _unreliable(runs: Sequence[Run]) -> Criterion:
    count = sum(run.status == "unreliable" for run in runs)
    finding = f"{count} of {len(runs)}, {count / len(runs):.1%} (at most {MOST_UNRELIABLE:.0%})"
    return Criterion("unreliable", count / len(runs) <= MOST_UNRELIABLE, finding)


def _width(runs: Sequence[Run]) -> Criterion:
    width, error = map(float, np.median([(run.half_width, abs(run.error)) for run in runs], axis=0))
    ratio = width / error if error else math.inf
    finding = f"median half-width {width:.1e} / median error {error:.1e} = {ratio:.1f}"
    passed = width <= MOST_WIDTH_OVER_ERROR * error
    return Criterion("width", passed, f"{finding} (at most {MOST_WIDTH_OVER_ERROR})")


def _gradients(runs: Sequence[Run]) -> Criterion:
    # Each run counts once, or the few with a thousand coordinates would decide.
    shares = [run.gradient_covered for run in runs if run.gradient_covered is not None]
    if not shares:
        return Criterion("gradient coverage", True, "no run gave a gradient")
    share = float(np.mean(shares))
    finding = f"{share:.1%}, the mean of {len(shares)} runs (at least {LEAST_GRADIENT_COVERAGE:.0%})"
    return Criterion("gradient coverage", share >= LEAST_GRADIENT_COVERAGE, finding)
