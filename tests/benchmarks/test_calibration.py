"""A quick part of the calibration study: one problem of each family, judged by the study's own rules."""

import pytest

from benchmarks.calibration.catalogue import CASES
from benchmarks.calibration.judge import judge
from benchmarks.calibration.runs import run

NAMES = ["stiff-cubic", "viscous-shock", "faint-ball", "cliff-penalty", "square-root-bond", "best-of-call"]


@pytest.mark.slow
def test_intervals_hold():
    criteria = judge([run(CASES[name], "loose") for name in NAMES])
    assert [criterion for criterion in criteria if not criterion.passed] == []
