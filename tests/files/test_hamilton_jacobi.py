import re

import pytest

import backtilt as bt
from backtilt.files.models import read_model

FILE = """
dim = 4
horizon = 0.5

[parameters]
speed = 2.0

[definitions]
length = "norm(p)"

[hamilton-jacobi]
hamiltonian = "speed * length"
initial = "sum(x**2) / 2"
x0 = 2.0
"""


@pytest.fixture
def write(tmp_path):
    def write(old="", new=""):
        path = tmp_path / "front.toml"
        path.write_text(FILE.replace(old, new), encoding="utf-8")
        return path

    return write


def test_a_file_is_solved_with_its_settings(write):
    assert bt.solve(bt.read_problem(write())).estimate.value == pytest.approx(4.5)
    assert bt.solve(bt.read_problem(write(), speed=4, dim=9)).estimate.value == pytest.approx(8)


def test_the_example_has_the_answer_that_it_states():
    assert bt.solve(bt.read_problem("eikonal")).estimate.value == pytest.approx(1.5)
    assert bt.solve(bt.read_problem("eikonal", speed=2)).estimate.value == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[definitions]", "[process]\n[definitions]", "[process]: does not go with [hamilton-jacobi]"),
        ("[definitions]", "[equation]\n[definitions]", "[equation]: does not go with [hamilton-jacobi]"),
        ("[hamilton-jacobi]", "[[hamilton-jacobi]]", "hamilton-jacobi: must be a table"),
        ("[hamilton-jacobi]", "[hamilton_jacobi]", "is unknown. Did you mean 'hamilton-jacobi'?"),
        ("hamiltonian", "hamiltonain", "[hamilton-jacobi] hamiltonain: is unknown. Did you mean 'hamiltonian'?"),
        ("x0 = 2.0", "x0 = 2.0\ndim = 3", "[hamilton-jacobi] dim: belongs at the top"),
        ("x0 = 2.0", "", "[hamilton-jacobi] x0: is missing"),
        ("x0 = 2.0", "x0 = [1, 2]", "[hamilton-jacobi] x0: must be one number or a vector of length 4"),
        ("sum(x**2)", "sum(p**2)", "uses 'p', but [hamilton-jacobi] initial may depend only on t, x"),
        ("sum(x**2)", "x", "[hamilton-jacobi] initial: must give one number"),
        ("speed * length", "x @ p", "uses 'x', but [hamilton-jacobi] hamiltonian may depend only on p"),
        ("speed * length", "t * length", "uses 't', but [hamilton-jacobi] hamiltonian may depend only on p"),
        ("speed * length", "p", "[hamilton-jacobi] hamiltonian: must give one number"),
    ],
)
def test_slips_are_named(write, old, new, message):
    with pytest.raises(bt.InputError, match=re.escape(message)):
        bt.read_problem(write(old, new))


def test_there_is_no_model_to_bound(write):
    with pytest.raises(bt.InputError, match=r"front.toml: \[hamilton-jacobi\].*Use `backtilt solve`"):
        read_model(write())
