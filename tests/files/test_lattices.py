import math
from pathlib import Path

import pytest

import backtilt as bt
from backtilt.files.models import read_model

ISING = 'kind = "chain"\ncoupling = 0.5\n'


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, observable=None, **settings):
    Path("l.toml").write_text(f"[lattice]\n{text}")
    return read_model("l.toml", observable=observable, settings=settings).model


def test_an_ising_model_takes_formulas_and_settings():
    model = read('kind = "chain"\ncoupling = "1 / heat"\n[parameters]\nheat = 1', "bonds", heat=4, field=0.1)
    assert (model.coupling, model.field, model.observable) == (0.25, 0.1, "bonds")


@pytest.mark.parametrize(
    "text",
    [
        'potential = "0.5 * x[0] * x[1]"',
        'kind = "chain"\npotential = [[0.5, -0.5], [-0.5, 0.5]]\nobservable = "magnetisation"',
        'width = 3\npotential = "J * sum(x[1:] * x[:-1]) / (d - 1)"\nobservable = "mean(x)"\n[parameters]\nJ = 0.5',
    ],
)
def test_a_potential_gives_the_ising_chain(text):
    assert bt.bounds(read(text), bt.KLRate(0.05)).upper.value == pytest.approx(0.5041666679)


@pytest.mark.parametrize("rule", ['forbidden = "x[0] + x[1] == 2"', "potential = [[0, 0], [0, -inf]]"])
def test_windows_can_be_forbidden(rule):
    assert bt.pressure(read(f"spins = [0, 1]\n{rule}")) == pytest.approx(math.log((1 + 5**0.5) / 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("coupling = 1", "[lattice] kind: is missing"),
        ('kind = "sqare"\ncoupling = 1', "[lattice] kind: cannot be 'sqare'. Did you mean 'square'?"),
        ('kind = "chain"', "[lattice] coupling: is missing"),
        ('kind = "square"\ncoupling = 1\nfield = 0.1', "[lattice] field: must be 0"),
        (ISING + "feild = 1", "Did you mean 'field'?"),
        (ISING + "width = 3", "[lattice] width: goes with a potential"),
        (ISING + 'observable = "x[0]"', "A formula of x needs a potential"),
        (ISING + "observable = [1, 2]", "[lattice] observable: cannot be"),
        (ISING + 'potential = "x[0]"', "[lattice] coupling: does not go with a potential"),
        ('kind = "square"\npotential = "x[0]"', '[lattice] kind: must be "chain"'),
        ('potential = "x[2]"', "[lattice] potential: 'x[2]' is out of range"),
        ('potential = "x"', "[lattice] potential: must give one number"),
        ('potential = "x[0]"\nwidth = 1e9', "[lattice] width: is too large"),
        ('potential = "x[0]"\nspins = [1, 1]', "[lattice] spins: must be a list of two or more"),
        ("forbidden = 1", "[lattice] forbidden: must be a condition"),
    ],
)
def test_a_fault_names_the_file_and_the_key(text, message):
    with pytest.raises(bt.InputError) as caught:
        read(text)
    assert str(caught.value).startswith("l.toml: ")
    assert message in str(caught.value)
