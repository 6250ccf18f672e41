import csv
import json
import math

import numpy as np
import pytest
from typer.testing import CliRunner

from backtilt.cli.app import app

FILES = {
    "four.toml": "[distribution]\nvalues = [0, 1, 2, 5]\nprobabilities = [0.4, 0.3, 0.2, 0.1]",
    "even.toml": "[distribution]\nvalues = [0, 1, 2, 5]",
    "heavy.toml": '[distribution]\nname = "lognorm"\ns = 1.0',
    "walk.toml": 'dim = 2\nhorizon = 1.0\n[parameters]\nlean = 0.3\n[process]\nkind = "brownian"\nx0 = 0.0\n'
    'volatility = 1.0\n[equation]\nterminal = "5 + x[1]"',
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    rng = np.random.default_rng(0)
    first, second = rng.standard_normal((2, 3000))
    rows = (f"{j};{50 + 5 * a:.4f};{0.6 * a + 0.8 * b:.4f}" for j, (a, b) in enumerate(zip(first, second, strict=True)))
    (tmp_path / "data.csv").write_text("Scenarios\nid;Loss;Other\n" + "\n".join(rows).replace(".", ","))


def bound(line):
    return CliRunner().invoke(app, ["bound", *line.split()], catch_exceptions=False)


def answer(line):
    return json.loads(bound(f"{line} --json").stdout, parse_constant=pytest.fail)


def test_json_has_three_estimates_and_says_what_was_asked():
    found = answer("four.toml --kl 0.1")
    assert [found[name]["value"] for name in ("lower", "baseline", "upper")] == pytest.approx(
        [0.6258518, 1.2, 1.9244503]
    )
    assert {"value", "low", "high", "confidence", "status"} <= found["upper"].keys()
    assert (found["quantity"], found["ball"], found["read"]) == (
        "mean",
        "relative entropy ≤ 0.1",
        "4 values, with their probabilities",
    )
    assert "0.447 standard deviations" in found["reading"]


def test_the_summary_says_what_was_read_and_what_the_budget_buys():
    result = bound("data.csv --kl 0.1 --column loss")
    text = " ".join(result.stdout.split())
    assert result.exit_code == 0
    for part in (
        "3,000 rows of column 'Loss'",
        "decimal comma",
        "0.447 standard deviations",
        "effective sample size",
        "Bennett",
    ):
        assert part in text


def test_an_infinite_bound_is_an_answer_and_points_to_other_balls():
    assert answer("heavy.toml --kl 0.1")["upper"]["value"] == "inf"
    result = bound("heavy.toml --kl 0.1")
    assert (result.exit_code, "--chi2" in result.stdout) == (0, True)
    assert answer("heavy.toml --chi2 0.1")["upper"]["value"] == pytest.approx(2.3321519014)


def test_an_unreliable_bound_exits_with_3_and_names_the_sample_s_own():
    result = bound("data.csv --kl 9 --column loss")
    assert (result.exit_code, "For the sample itself it is" in result.stdout) == (3, True)
    upper = answer("data.csv --kl 9 --column loss")["upper"]
    assert (upper["status"], upper["low"], upper["high"]) == ("unreliable", None, None)


@pytest.mark.parametrize(
    ("line", "side", "expected", "tolerance"),
    [
        ("four.toml --kl 0.1 --quantity variance", "upper", 3.9595340157, 1e-9),
        ("four.toml --cressie-read 0.1 --order 3", "upper", 1.8085478698, 1e-9),
        ("four.toml --wasserstein 0.5 --order 2 --observable x**2", "upper", 5.7473665961, 1e-9),
        ("four.toml --kl 0 --quantity shortfall --level 0.8 --tail upper", "baseline", 3.5, 1e-9),
        ("four.toml --kl 0 --quantity shortfall --level 0.5 --tail lower", "baseline", 0.2, 1e-9),
        ("four.toml --kl 0 --quantity probability --above 0.5 --below 3", "baseline", 0.5, 1e-9),
        ("four.toml --reach 2", "budget", 0.1200952700, 1e-9),
        ("four.toml --reach 2 --ball chi2", "budget", 0.8**2 / 2.16, 1e-9),
        ("data.csv --kl 0.1 --quantity correlation --column loss --column other", "baseline", 0.6, 0.03),
        ("data.csv --kl 0.01 --quantity quantile --level 0.05 --tail lower --column loss", "baseline", 41.8, 0.4),
    ],
)
def test_questions(line, side, expected, tolerance):
    assert answer(line)[side]["value"] == pytest.approx(expected, abs=tolerance)


def test_a_budget_from_another_model():
    assert answer("four.toml --against even.toml")["budget"] == pytest.approx(0.1217772743)
    assert answer("four.toml --against even.toml --ball chi2")["budget"] == pytest.approx(math.expm1(2 * 0.1319827729))


def test_a_curve():
    found = answer("four.toml --kl 0.4 --curve 2")
    assert [point["budget"] for point in found["curve"]] == [0.1, 0.4]
    assert found["upper"] == found["curve"][1]["upper"]
    assert "0.6258517946" in bound("four.toml --kl 0.1 --kl 3").stdout


def test_worst_cases_are_written():
    assert "the lower and upper models, to w.csv" in bound("four.toml --kl 0.1 --worst w.csv").stdout
    with open("w.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["model"] == "upper"]
    assert sum(float(row["value"]) * float(row["probability"]) for row in rows) == pytest.approx(1.9244503425)


@pytest.mark.slow
def test_a_problem_file_with_a_named_drift():
    result = bound("walk.toml --drift lean*i --worst w.csv --json")
    found = json.loads(result.stdout)
    assert (found["budget"], found["alternative"]["value"]["value"]) == pytest.approx((0.045, 5.3), rel=2e-3)
    assert (found["lower"]["value"], found["upper"]["value"]) == pytest.approx((4.7, 5.3), rel=2e-3)
    assert found["worst"]["lower"]["mean_drift"] == pytest.approx([0, -0.3], abs=0.02)
    assert "not of volatility" in found["note"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("four.toml", "--kl: is missing"),
        ("four.toml --kl-rate 0.1", "Use --kl"),
        ("four.toml --kl -1", "four.toml: --kl: cannot be negative"),
        ("four.toml --kl 1 --chi2 1", "cannot go with --kl"),
        ("four.toml --kl 1 --order 2", "--order: goes with"),
        ("four.toml --kl 1 --level 0.9", "Add --quantity quantile or shortfall"),
        ("four.toml --kl 1 --quantity shortfall --level 0.9", "--tail: is needed"),
        ("four.toml --kl 1 --quantity quantile --level 99 --tail upper", "--level: must lie strictly between"),
        ("four.toml --kl 1 --quantity VaR", "variance or the value at risk"),
        ("four.toml --against heavy.toml", "infinite relative entropy"),
        ("four.toml --drift 1", "does not apply to a distribution"),
        ("data.csv --kl 1", "--column"),
        ("data.csv --kl 1 --column loss --worst data.csv", "names the file that is read"),
        ("hjb --kl 1", "[equation] driver: depends on z"),
        ("allen-cahn --kl 1", "is not linear in u"),
        ("walk.toml --wasserstein 1", "--wasserstein: a diffusion"),
    ],
)
def test_bad_input(line, message):
    result = bound(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
