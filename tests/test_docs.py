import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

ROOT = Path(__file__).parent.parent


def run_example(page):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    return names


def test_the_readme_example():
    names = run_example("README.md")
    assert names["solution"].estimate.value == pytest.approx(4.5901617, rel=1e-3)
    assert (names["stressed"].lower.value, names["stressed"].upper.value) == pytest.approx((4.3934, 4.7938), rel=2e-3)
    assert names["control"] == pytest.approx(0.01, rel=0.15)  # about 2x / E|X_T|², and E|X_T|² = 200


def test_the_api_example():
    names = run_example("docs/python.md")
    assert names["solution"].estimate.status == "converged"
    assert 0.5 < names["deltas"].sum() < names["hedge"].sum() < 1


def test_the_grid_example():
    solution, centre = run_example("docs/grid-method.md")["solution"], math.log(100 / 103) / 0.3
    assert solution.estimate.value == pytest.approx(
        100 * norm.cdf(centre + 0.15) - 103 * norm.cdf(centre - 0.15), rel=2e-6
    )


def test_the_hopf_example():
    names = run_example("docs/hopf-method.md")
    assert names["solution"].estimate.value == pytest.approx(4)
    assert names["values"] == pytest.approx(((np.linalg.norm(names["points"], axis=1) - 0.5) ** 2 - 1) / 2, rel=1e-3)


def test_the_model_risk_example():
    names = run_example("docs/model-risk.md")
    assert (names["found"].lower.value, names["found"].upper.value) == pytest.approx((9.06, 11.0), abs=0.1)
    assert names["weights"] @ names["losses"] == pytest.approx(names["found"].upper.value)
    assert names["tail"].baseline.value < names["tail"].upper[0] < names["tail"].upper[1]
    assert names["needed"].value == pytest.approx(4 * (0.2 - math.log(1.2)))


@pytest.mark.slow
def test_the_basket_put_example():
    names = run_example("docs/stressing-diffusions.md")
    found = names["found"]
    assert found.baseline.high < found.alternative.value.value < found.upper.low
    assert (names["drift"] < 0).all()
    assert names["paths"].payoffs.mean() == pytest.approx(found.upper.value, rel=0.1)


def test_the_queue_example():
    names = run_example("docs/chains.md")
    slower = np.array(0.8 / 0.9) ** np.arange(31)
    slower /= slower.sum()
    assert names["budget"] == pytest.approx((1 - slower[0]) * (0.9 * math.log(0.9) + 0.1))
    assert names["mean"].baseline.value < slower @ np.arange(31) < names["mean"].upper.value
    assert names["full"].baseline.value < slower[-1] < names["full"].upper.value
    assert names["overflow"].baseline.value < 0.125 / (1.125**30 - 1) < names["overflow"].upper.value


def test_the_mean_field_example():
    band = run_example("docs/lattices.md")["band"]
    assert band[2.0] == pytest.approx((-0.9844002613, 0.9844002613))
    assert band[0.5][1] < band[1.0][1] < band[1.2][1] < band[2.0][1]


def test_the_double_well_example():
    names = run_example("docs/steady-states.md")
    assert (names["found"].lower.value, names["found"].upper.value) == pytest.approx((0.42, 0.58), abs=0.005)
    assert names["rate"] == pytest.approx(0.004, abs=5e-4)
    assert names["shifted"].upper.low < 2 * math.sqrt(0.01) / 4 < names["shifted"].upper.high


def test_the_sampler_example():
    names = run_example("docs/samplers.md")
    line = np.linspace(-10, 10, 20_000)
    law = np.exp(-(line**2) / 2) / (1 + np.exp(2 * line)) ** 2
    law /= law.sum()
    assert names["run"].estimate.value == pytest.approx(law @ line, rel=0.02)
    assert names["square"].value == pytest.approx(law @ line**2, rel=0.04)
    proved = names["proved"].bernstein
    assert proved.guaranteed
    assert proved.high - 0.02 <= proved.low < law @ (line > 0) < proved.high
    assert names["bias"] == pytest.approx(0.0101)


def test_links_between_pages_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([\w/-]+\.md)", page.read_text("utf-8"))]
    assert len(links) > 5
    assert [link for link in links if not link.exists()] == []
