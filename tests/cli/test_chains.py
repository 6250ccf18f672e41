import csv
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse
from typer.testing import CliRunner

import backtilt as bt
from backtilt.cli.app import app

P = np.array([[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.1, 0.3, 0.6]])
Q = np.array([[0.4, 0.3, 0.3], [0.2, 0.5, 0.3], [0.1, 0.2, 0.7]])
STEPS = f"[chain]\ntransition = {P.tolist()}\nobservable = [0, 1, 3]\n"
JUMPS = f"[chain]\ngenerator = {(P - np.eye(3)).tolist()}\n"
FILES = {
    "ergodic": STEPS + 'quantity = "ergodic"',
    "horizon": STEPS + 'quantity = "horizon"\nhorizon = 5\nstart = 0',
    "integral": JUMPS + 'observable = [0, 1, 3]\nquantity = "horizon"\nhorizon = 5\nstart = 0',
    "hitting": JUMPS + 'observable = 1\nquantity = "hitting"\ntarget = "i == 0"\nstart = 2',
    "discounted": JUMPS + 'observable = [0, 1, 3]\nquantity = "discounted"\nrate = 0.5\nstart = 0',
    "other": f"[chain]\ntransition = {Q.tolist()}",
    "elsewhere": f"[chain]\ntransition = {Q.tolist()}\nstart = 1",
    "apart": '[chain]\ntransition = [[1, 0], [0, 1]]\nobservable = "i"\nquantity = "ergodic"\nstart = 0',
    "beyond": "[chain]\ntransition = [[1, 0], [0, 1]]\nstart = 1",
    "ising": '[lattice]\nkind = "chain"\ncoupling = 0.5',
    "spins": '[lattice]\npotential = "0.5 * x[0] * x[1] + 0.1 * x[0]"',
    "nothing": '[lattice]\nforbidden = "x[0] < 2"',
    "law": "[distribution]\nvalues = [0, 1]",
}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(f"{name}.toml").write_text(text)


def bound(line):
    return CliRunner().invoke(app, ["bound", *line.split()], catch_exceptions=False)


def text(line):
    return " ".join(bound(line).stdout.split())


def answer(line):
    return json.loads(bound(f"{line} --json").stdout, parse_constant=pytest.fail)


def written(line):
    """The upper model's rows."""
    said = text(f"{line} --worst w.csv")
    with open("w.csv", newline="") as file:
        return said, [row for row in csv.DictReader(file) if row["model"] == "upper"]


def matrix(rows, name):
    found = np.zeros((3, 3))
    for row in rows:
        found[int(row["from"]), int(row["to"])] = float(row[name])
    return found


@pytest.mark.parametrize(
    ("line", "upper", "total"),
    [
        ("ergodic.toml --kl-rate 0.1", 2.2556585562, None),
        ("horizon.toml --kl 0.5", 8.1372129783, 0.5),
        ("horizon.toml --kl-rate 0.06 --kl 0.2", 8.1372129783, 0.5),
        ("ergodic.toml --set quantity=horizon --set horizon=5 --set start=0 --kl-rate 0.1", 8.1372129783, 0.5),
        ("hitting.toml --kl 0.1", 10.3689668134, 0.1),
        ("hitting.toml --kl-rate 0.01", 10.4551917238, None),
        ("discounted.toml --kl-rate 0.05", 1.2025578581, 0.1),
        ("ising.toml --kl-rate 0.05", 0.5041666679, None),
        ("mean-field --kl-rate 0.005", 0.9844002613, None),
    ],
)
def test_known_bounds(line, upper, total):
    found = answer(line)
    assert (found["upper"]["value"], found["total_budget"]) == pytest.approx((upper, total))


def test_the_queue_example():
    law = 0.5 ** np.arange(11)
    line = "queue --kl-rate 0.01 --set capacity=10 --set service=1.6"
    assert answer(line)["baseline"]["value"] == pytest.approx(law @ np.arange(11) / law.sum())
    assert answer(f"{line} --observable i==capacity")["baseline"]["value"] == pytest.approx(law[-1] / law.sum())


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("ergodic.toml --kl-rate 0.1", ["3 states in discrete time", "quantity long-run mean", "per step"]),
        ("horizon.toml --kl-rate 0.06 --kl 0.2 --set horizon=10", ["horizon of 10", "0.06 × 10 + 0.2 = 0.8 in all"]),
        ("hitting.toml --kl-rate 0.01", ["starting in state 2, with the target state 0", "its own mean time"]),
        ("mean-field --kl-rate 0.005", ["pressure 1.019671068", "upper model has coupling 2 and field 0.4541"]),
        ("mean-field --kl-rate 0.1 --set field=0.3", ["a mixture of two phases"]),
    ],
)
def test_the_summary_says_what_was_asked(line, parts):
    said = text(line)
    assert [part for part in parts if part not in said] == []


def test_a_curve_of_rates_keeps_its_one_total():
    found = answer("horizon.toml --kl-rate 0.4 --curve 2 --kl 1")
    assert [point["total_budget"] for point in found["curve"]] == pytest.approx([1.5, 3])
    assert found["quantity"] == found["curve"][0]["quantity"] == "mean sum over a horizon of 5"


@pytest.mark.parametrize(
    ("line", "budget"),
    [
        ("ergodic.toml --reach 2.2556585562", 0.1),
        ("horizon.toml --reach 8.1372129783", 0.5),
        ("horizon.toml --reach 8.1372129783 --ball kl-rate", 0.1),
        ("ising.toml --reach 0.5041666679", 0.05),
    ],
)
def test_reach_finds_the_kind_of_budget_that_suits(line, budget):
    assert answer(line)["budget"]["value"] == pytest.approx(budget)


def test_no_model_is_nearest_to_a_value_between_two_phases():
    found = answer("mean-field --reach 0.5")
    assert (found["budget"]["value"], found["worst"]) == (0, {})


def test_a_budget_from_another_model():
    each = (Q * np.log(Q / P)).sum(axis=1)
    after = lambda steps: np.linalg.matrix_power(Q, steps)[0] @ each
    assert answer("ergodic.toml --against other.toml")["budget"] == pytest.approx(after(200))
    assert answer("horizon.toml --against other.toml")["budget"] == pytest.approx(sum(map(after, range(4))))
    assert answer("horizon.toml --against other.toml --ball kl-rate")["budget"] == pytest.approx(
        sum(map(after, range(4))) / 5
    )
    # The other model is a tilt of this one, so it attains the bound.
    found = answer("ising.toml --against spins.toml")
    assert found["worst"]["upper"] == pytest.approx({"coupling": 0.5, "field": 0.1})
    assert found["pressure"] == pytest.approx(math.log(2 * math.cosh(0.5)))


def test_the_chain_that_is_written_has_the_rate_and_the_mean():
    _, rows = written("ergodic.toml --kl-rate 0.1")
    law = np.array([float(row["start"]) for row in rows if row["start"]])
    assert law @ [0, 1, 3] == pytest.approx(2.2556585562)
    assert bt.relative_entropy_rate(bt.Chain(matrix(rows, "probability")), bt.Chain(P)) == pytest.approx(0.1)
    generator = matrix(written("hitting.toml --kl 0.1")[1], "rate")
    assert np.linalg.solve(-generator[1:, 1:], np.ones(2))[1] == pytest.approx(10.3689668134)


def test_a_chain_that_changes_with_time_is_written_at_a_bounded_number_of_times():
    said, rows = written("horizon.toml --kl 0.5")
    law, mean = np.array([float(row["start"]) for row in rows if row["start"]]), 0.0
    for time in range(5):
        mean, law = (
            mean + law @ [0, 1, 3],
            law @ matrix([row for row in rows if row["time"] == str(time)], "probability"),
        )
    assert (mean, "other times" in said) == (pytest.approx(8.1372129783), False)
    for line in ("horizon.toml --kl 0.5 --set horizon=1e6", "integral.toml --kl 0.5"):
        said, rows = written(line)
        assert (len(rows), "they change at other times too" in said) == (21 * 9, True)


def test_lattices_are_written():
    (row,) = written("ising.toml --against spins.toml")[1]
    assert (float(row["coupling"]), float(row["field"])) == pytest.approx((0.5, 0.1))
    rows = written("spins.toml --kl-rate 0.01")[1]
    assert [(row["x[0]"], row["x[1]"]) for row in rows] == [("-1", "-1"), ("-1", "1"), ("1", "-1"), ("1", "1")]
    worst = bt.SpinChain(np.reshape([float(row["potential"]) for row in rows], (2, 2)))
    assert bt.relative_entropy_rate(worst, bt.Ising("chain", 0.5, 0.1)) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ergodic.toml", "ergodic.toml: --kl-rate: is missing"),
        ("ising.toml", "--kl-rate: is missing"),
        ("horizon.toml", "--kl 0.1 or --kl-rate 0.01 per step"),
        ("ergodic.toml --kl 0.1", "Use --kl-rate"),
        ("ising.toml --chi2 0.1", "per site. Use --kl-rate"),
        ("ergodic.toml --kl 0.1 --kl-rate 0.1", "Give --kl-rate alone"),
        ("ergodic.toml --reach 2 --ball kl", "Use --ball kl-rate"),
        ("horizon.toml --wasserstein 1", "Use --kl or --kl-rate"),
        ("law.toml --reach 1 --ball kl-rate", "Use --ball kl,"),
        ("horizon.toml --kl-rate 1 --kl 1 --kl 2", "--kl: can be given only once"),
        ("horizon.toml --kl-rate -1", "--kl-rate: cannot be negative"),
        ("horizon.toml --kl-rate 1 --kl -1", "--kl: must be"),
        ("horizon.toml --kl-rate 1 --reach 2", "cannot go with --kl-rate"),
        ("horizon.toml --kl 1 --quantity variance", "--quantity: a chain or a lattice has bounds on a mean only"),
        ("horizon.toml --kl 1 --quantity ergodic", "--set quantity=ergodic"),
        ("horizon.toml --kl 1 --set horizon=2.5", "[chain] horizon: must be a whole number"),
        ("horizon.toml --kl 1 --set horizn=2", "Did you mean 'horizon'?"),
        ("horizon.toml --kl 1 --observable log(i)", "--observable: must be finite"),
        ("horizon.toml --kl 1 --column a", "--column: does not apply to a chain"),
        ("horizon.toml --against elsewhere.toml", "starts in a state, that the baseline rules out"),
        ("apart.toml --against beyond.toml", "infinite relative entropy"),
        ("ergodic.toml --against queue", "--against: must have the baseline's states"),
        ("ergodic.toml --against ising.toml", "--against: must name a file with a [chain]"),
        ("law.toml --against other.toml", "--against: must name a file with a [distribution]"),
        ("hitting.toml --against hitting.toml --ball kl-rate", "--ball: must be kl"),
        ("nothing.toml --kl-rate 1", "[lattice] potential: forbids every"),
    ],
)
def test_bad_input(line, message):
    result = bound(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_none_of_this_imports_jax():
    io.mmwrite("p.mtx", sparse.coo_array(P))
    code = """if True:
        import sys
        from typer.testing import CliRunner
        from backtilt.cli.app import app
        run = lambda line: CliRunner().invoke(app, line.split())
        assert run("bound ergodic.toml --set transition={file='p.mtx'} --kl-rate 0.1 --worst w.csv").exit_code == 0
        assert run("bound spins.toml --against ising.toml").exit_code == 0
        assert "use `backtilt bound`" in run("solve queue").stderr
        assert "Name it in a file with a [chain]" in run("bound p.mtx --kl 1").stderr
        assert "jax" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)
