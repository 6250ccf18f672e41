"""The choice of a method: its rules with stand-ins, and then real runs."""

import math
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest

import backtilt as bt
from backtilt.estimate import Estimate, Parts
from backtilt.pde import auto
from backtilt.pde.run import Unfit
from tests.pde.known import check, exact_hjb, exact_wave, wave

FAILS = (math.inf, None)


@pytest.fixture
def contest(monkeypatch):
    """Each method expects so many seconds, and ends with such a half-width: 1 converges, and None is unreliable."""

    def hold(dim=3, time_limit=180, rtol=None, values=(1, 1, 1), **scripts):
        turns = []

        def stand_in(name):
            def solve(study):
                if name not in scripts:
                    raise Unfit(name, "is not here")
                turns.append(name)
                seconds, width = scripts[name]
                ends = lambda width: (
                    Estimate.around(values[len(turns) % 3], Parts(width), 1) if width else Estimate.unreliable(name)
                )
                study.run.estimate = ends(width and 10 * width)
                study.run.expect(seconds)
                study.run.estimate = ends(width)

            return lambda: SimpleNamespace(name=name, solve=solve)

        for kind, name in (("Grid", "grid"), ("MonteCarlo", "plain"), ("Deep", "deep")):
            monkeypatch.setattr(auto, kind, stand_in(name))
        solution = bt.solve(bt.PDE(bt.Brownian(np.zeros(dim)), 1.0, terminal=1), rtol=rtol, time_limit=time_limit)
        return turns, solution

    return hold


@pytest.mark.parametrize(
    ("scripts", "turns", "winner", "status"),
    [
        ({"plain": (1, 1), "grid": (1, 1), "deep": (1, 1)}, "plain", "plain", "converged"),
        ({"dim": 2, "plain": (1, 1), "grid": (1, 1)}, "grid", "grid", "converged"),
        ({"rtol": 1e-6, "plain": (1, 1), "grid": (100, 1)}, "grid", "grid", "converged"),
        ({"values": (0, 0, 40), "plain": (50, 1), "deep": (10, 1)}, "plain deep", "deep", "unreliable"),
        ({"plain": (50, 1), "deep": (10, 1)}, "plain deep", "deep", "converged"),
        ({"plain": (50, 1), "grid": (20, 1), "deep": (30, 1)}, "plain grid deep grid", "grid", "converged"),
        ({"plain": FAILS, "deep": (1e9, 5)}, "plain deep", "deep", "limit"),
        ({"plain": (50, 2), "deep": (1, None)}, "plain deep plain", "plain", "limit"),
        ({"plain": (50, None), "deep": (60, 1)}, "plain deep plain deep", "deep", "converged"),
        ({"plain": (1, 2), "deep": (1, 3)}, "plain deep", "plain", "limit"),
        ({"plain": FAILS, "deep": FAILS}, "plain deep", "deep", "unreliable"),
        ({"time_limit": 5, "plain": (50, 2), "deep": (1, 1)}, "plain plain", "plain", "limit"),
    ],
)
def test_turns(contest, scripts, turns, winner, status):
    taken, solution = contest(**scripts)
    assert (taken, solution.method, solution.estimate.status) == (turns.split(), winner, status)
    assert solution.choice.startswith(winner)


def test_the_choice_says_why_others_gave_way(contest):
    _, solution = contest(plain=(47, 1), grid=FAILS, deep=(10, 1))
    assert solution.choice == "deep fits any driver; plain expected to need about 50 s; grid failed a check."


@pytest.mark.slow
def test_a_mild_driver_needs_no_network_until_the_solution_along_the_way_is_wanted():
    solution = bt.solve(wave(), rtol=5e-3)
    check(solution, *exact_wave(0, wave().process.x0), rtol=5e-3)
    assert (solution.method, solution.history) == ("picard", ())
    point = wave().process.x0 + 0.3
    assert solution.value(0.5, point) == pytest.approx(exact_wave(0.5, point)[0], abs=0.02)


@pytest.mark.slow
def test_heavy_weights_go_to_the_deep_method():
    solution = bt.solve(bt.read_problem("hjb", lam=30))
    check(solution, exact_hjb(30))
    assert solution.choice == "deep fits any driver; monte-carlo failed a check."


def test_two_dimensions_go_to_the_grid():
    solution = bt.solve(bt.PDE(bt.Brownian([0.0, 1.0]), 1.0, terminal=lambda x: jnp.cos(x.sum())), rtol=1e-6)
    check(solution, math.cos(1) / math.e, [-math.sin(1) / math.e] * 2, rtol=1e-6)
    assert solution.choice == "grid is cheap in 2 dimensions."


def test_a_named_method_gives_no_reason():
    solution = bt.solve(bt.PDE(bt.Brownian([1.0]), 1.0, terminal=jnp.sum), "monte-carlo")
    assert (solution.method, solution.to_dict()["choice"]) == ("monte-carlo", None)
