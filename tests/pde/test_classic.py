import numpy as np
import pytest

import backtilt as bt


@pytest.mark.parametrize(
    ("example", "method", "truth"),
    [
        ("hjb", bt.DeepClassic(learning_rate=0.01, initial_range=(0, 1)), 4.5901617),
        ("allen-cahn", bt.DeepClassic(iterations=1000), 0.05278136),
    ],
)
@pytest.mark.slow
def test_the_papers_problems(example, method, truth):
    solution = bt.solve(bt.read_problem(example), method, rtol=5e-3)
    assert (solution.method, solution.estimate.status) == ("deep-classic", "converged")
    assert solution.trained_value == pytest.approx(truth, rel=5e-3)
    assert solution.history[-1].value == solution.trained_value
    assert abs(solution.estimate.value - truth) < 2 * solution.estimate.half_width


def test_the_estimate_does_not_share_the_error_of_bad_training():
    problem = bt.PDE(bt.Geometric([1.0, 2.0], 0.3, drift=0.1), 1.0, terminal=lambda x: x.sum())
    method = bt.DeepClassic(steps=3, widths=[4], iterations=5, optimizer="sgd", initial_range=(9, 10))
    solution = bt.solve(problem, method, rtol=0.01)
    assert solution.trained_value > 8
    assert abs(solution.estimate.value - 3 * np.exp(0.1)) < 2 * solution.estimate.half_width < 0.07


@pytest.mark.parametrize(
    "settings",
    [
        {"steps": 1},
        {"widths": ()},
        {"widths": (0,)},
        {"optimizer": "adamw"},
        {"initial_range": (1, 0)},
        {"learning_rate": 0},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(bt.InputError, match=f"^{next(iter(settings))}: "):
        bt.DeepClassic(**settings)


def test_networks_that_cannot_fit_are_refused():
    with pytest.raises(bt.InputError, match="in memory"):
        bt.solve(bt.read_problem("hjb", dim=10_000), "deep-classic")
