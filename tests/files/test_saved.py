"""`data/format-1.bt` is a down-and-out call, on the first of two assets, that version 0.1.0 saved. Never replace it."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from typer.testing import CliRunner

import backtilt as bt
from backtilt import archive
from backtilt.cli.app import app
from backtilt.files.points import read_points
from benchmarks.calibration.stopped import down_and_out

KEPT = Path(__file__).parent / "data" / "format-1.bt"
T, X = np.array([0, 0.5, 0.9]), np.array([[100.0, 100], [110, 90], [125, 120]])
VALUES, DELTAS = [9.0637455, 15.312987, 25.418322], [0.85862523, 0.81497431, 0.99075472]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def kept():
    return bt.load(KEPT)


def test_format_1_opens_whole(kept):
    assert kept.value(T, X) == pytest.approx(VALUES, rel=1e-5)
    assert kept.gradient(T, X)[:, 0] == pytest.approx(DELTAS, rel=1e-5)
    assert kept.value(T, X) == pytest.approx(np.asarray(down_and_out(1 - T, X[:, 0])), abs=0.1)
    assert kept.estimate.low < down_and_out(1.0, 100.0) < kept.estimate.high
    assert (kept.method, kept.settings.seed, kept.settings.rtol, kept.region_error.value.status) == (
        "deep",
        0,
        0.01,
        "converged",
    )
    assert kept.history[-1].iteration >= 256
    assert not kept.inside(0.5, [[88, 100], [100, 140], [100, -1]]).any()


def test_paths_stop_at_the_barrier(kept):
    paths = kept.simulate(4000, steps=10)
    left = ~np.isnan(paths.exit_times)
    assert left.mean() == pytest.approx(0.7297, abs=0.025)  # by reflection
    assert paths.x[left, -1, 0] == pytest.approx(90)
    assert not paths.y[left, -1].any()
    assert paths.y[:, -1].mean() * np.exp(-0.04) == pytest.approx(9.03, abs=1.2)
    assert paths.hedging_error.std() < 0.2 * paths.y[:, -1].std()


def test_saving_again_loses_nothing(kept, tmp_path):
    kept.save(tmp_path / "again.bt")
    first, second = (archive.read(path) for path in (KEPT, tmp_path / "again.bt"))
    for name in first.keys() - {"versions", "identity"}:
        np.testing.assert_equal(second[name], first[name])


@pytest.mark.slow
def test_format_1_can_be_trained_further(kept):
    later = bt.solve(kept.problem, "deep", rtol=5e-3, resume=kept)
    assert later.region_error.value.high <= 5e-3
    assert later.history[len(kept.history)].loss < kept.history[0].loss / 5


def rewritten(path, **metadata):
    with safe_open(KEPT, "np") as file:
        save_file(load_file(KEPT), path, file.metadata() | metadata)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path, data: None, "is not a file"),
        (lambda path, data: path.write_bytes(b""), "is not a saved solution"),
        (lambda path, data: path.write_text("dim = 2"), "is not a saved solution"),
        (lambda path, data: path.write_bytes(data[:-100]), "damaged or cut short"),
        (lambda path, data: path.write_bytes(data[:-100] + bytes([data[-100] ^ 1]) + data[-99:]), "is damaged"),
        (lambda path, data: path.write_bytes(data.replace(b"x[0] - 100", b"x[0] - 101")), "is damaged"),
        (lambda path, data: save_file({"weights": np.ones(3)}, path), "not a solution that backtilt saved"),
        (lambda path, data: rewritten(path, version="2"), "has format version 2.*Upgrade"),
        (lambda path, data: archive.write(path, {"problem": {"dim": 2}}), "is damaged"),
    ],
)
def test_other_files_get_a_clear_message(make, message, tmp_path):
    make(tmp_path / "u.bt", KEPT.read_bytes())
    with pytest.raises(bt.InputError, match=f"u.bt: .*{message}"):
        bt.load(tmp_path / "u.bt")


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    archive.write(path := tmp_path / "u.bt", {"rows": np.arange(6.0).reshape(2, 3).T})

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bt.InputError, match="cannot be written: No space"):
        archive.write(path, {"rows": np.zeros(2)})
    assert archive.read(path)["rows"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert list(tmp_path.iterdir()) == [path]


def test_save_refuses_a_bad_place_before_solving(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    for place, message in [(notes, "is not a saved solution"), (tmp_path / "none" / "u.bt", "cannot be written")]:
        result = run("solve", "hjb", "--save", place)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    assert notes.read_text() == "mine"
    assert "dimension is not that of the saved solution" in run("solve", "hjb", "--resume", KEPT).stderr


def test_evaluate_marks_what_is_outside(tmp_path):
    (points := tmp_path / "points.csv").write_text("t,x1,x2\n0.5,110,90\n0.5,88,100\n2,100,100\n")
    result = run("evaluate", KEPT, points, "--json")
    found = json.loads(result.stdout)
    assert found["inside"] == [True, False, False]
    assert found["value"] == [pytest.approx(VALUES[1]), None, None]
    assert (found["gradient"][0][0], found["gradient"][1:]) == (pytest.approx(DELTAS[1]), [None, None])
    assert "2 of 3 points lie outside" in result.stderr
    assert run("evaluate", KEPT, points).stdout.splitlines()[2] == "0.5,88,100,false,,,"


@pytest.mark.parametrize(
    "text",
    [
        "t,x1,x2\n0.5,110,90\n0.25,100.5,95\n",
        "\ufeffMy points\n\nX2;name;T;X1\r\n90;a;0,5;110\r\n\r\n95;b;0,25;100,5\r\n",
        "time\tx[0]\tx[1]\n0.5\t110\t90\n0.25\t100.5\t95\n",
        "0.5 110 90\n0.25 100.5 95\n",
    ],
)
def test_points_read_as_people_save_them(text, tmp_path):
    (path := tmp_path / "points.csv").write_text(text, encoding="utf-8")
    t, x = read_points(path, 2, timed=True)
    assert (t.tolist(), x.tolist()) == ([0.5, 0.25], [[110, 90], [100.5, 95]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,x1\n0,1\n", "has no column x2"),
        ("x1,x2\n0,1\n", "has no column 't'"),
        ("t,x1,x2,x3\n0,1,2,3\n", "3 columns named as coordinates"),
        ("0.5,1.5\n2.5,3.5\n", "has 2 columns and no header"),
        ("t,x1,x2\n0,1,2\n0,1,\n0,1,2\n", "in column 'x2'"),
    ],
)
def test_points_that_do_not_fit_are_refused(text, message, tmp_path):
    (path := tmp_path / "points.csv").write_text(text)
    with pytest.raises(bt.InputError, match=message):
        read_points(path, 2, timed=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "method", "dim"),
    [("eikonal", "auto", 3), ("hjb", "monte-carlo", 5), ("hjb", "grid", 1), ("hjb", bt.DeepClassic(iterations=100), 5)],
)
def test_every_kind_of_surface_reloads(name, method, dim, tmp_path):
    solution = bt.solve(bt.read_problem(name, dim=dim), method, rtol=2e-2)
    solution.save(tmp_path / "u.bt")
    points = np.random.default_rng(0).normal(size=(50, dim))
    before, after = (each.evaluate(0.5, points) for each in (solution, bt.load(tmp_path / "u.bt")))
    assert before.inside.mean() > 0.8
    np.testing.assert_equal(after, before)


def test_a_point_on_a_wall_gets_the_boundary_value(kept):
    assert kept.estimate_at(1.0, [90, 100]).value == 0
    assert kept.estimate_at(1.0, [113, 100]).value == 13  # which exp(log(x)) would round
