import math

import jax.numpy as jnp
import numpy as np
import pytest

import backtilt as bt
from backtilt.pde.hopf import Hopf
from tests.pde.known import check


def control(c, dim=6, size=1.0):
    """u = size · log E exp(−c |X|²) / −c, for which `truth` is the closed form."""
    driver = lambda z: -c / size / 2 * z @ z
    return bt.PDE(bt.Brownian(np.zeros(dim)), 1.0, terminal=lambda x: size * x @ x, driver=driver)


def truth(c, dim=6, size=1.0):
    return size * dim * math.log(1 + 2 * c) / (2 * c)


def test_a_sweep_compiles_once_and_draws_new_paths(compilations):
    def call(sigma):
        process = bt.Geometric([1.0, 2.0], sigma, drift=sigma / 10, correlation=sigma)
        return bt.PDE(process, 1 + sigma, terminal=jnp.prod, discount=sigma / 5)

    sigmas = [0.2, 0.3, 0.3]
    solutions = bt.sweep(call, sigmas, method="monte-carlo", rtol=0.01)
    for sigma, solution in zip(sigmas, solutions, strict=True):
        check(solution, 2 * math.exp(sigma**3 * (1 + sigma)), rtol=0.01)
    assert solutions[1].estimate.value != solutions[2].estimate.value
    several = len(compilations)
    bt.sweep(call, sigmas[:1], method="monte-carlo", rtol=0.01)
    assert 0 < several <= len(compilations) - several


@pytest.mark.slow
def test_a_network_starts_from_its_neighbour_in_any_units(compilations):
    settings = [(0.3, 6, 1.0), (0.35, 6, 1.0), (0.4, 6, 1e5)]
    first, *later = solutions = bt.sweep(lambda each: control(*each), settings, method="deep")
    for each, solution in zip(settings, solutions, strict=True):
        check(solution, truth(*each))
    assert all(solution.history[0].loss < first.history[0].loss / 3 for solution in later)
    assert all(solution.history[0].iteration == first.history[0].iteration for solution in later)
    several = len(compilations)
    bt.sweep([control(0.3)], method="deep")
    assert several <= len(compilations) - several


@pytest.mark.slow
def test_a_neighbour_that_is_no_help_does_no_harm():
    other = bt.PDE(bt.Brownian(np.zeros(3)), 1.0, terminal=lambda x: -x @ x, driver=lambda z: 0.15 * z @ z)
    solutions = bt.sweep([control(0.3), control(0.3, 3), other], method="deep")
    for solution, exact in zip(solutions, [truth(0.3), truth(0.3, 3), -truth(0.3, 3)], strict=True):
        check(solution, exact)
    assert solutions[2].history[0].loss < 2 * solutions[1].history[0].loss


def test_ctrl_c_keeps_the_finished_solutions(monkeypatch):
    front = lambda t: bt.HamiltonJacobi([3.0], t, hamiltonian=jnp.linalg.norm, initial=lambda x: x @ x)
    solve = Hopf.solve

    def interrupted(method, problem, run):
        if problem.horizon == 2:
            raise KeyboardInterrupt
        solve(method, problem, run)

    monkeypatch.setattr(Hopf, "solve", interrupted)
    with pytest.raises(bt.Interrupted) as stop:
        bt.sweep(front, [1.0, 2.0, 3.0])
    assert [each.estimate.value for each in stop.value.finished] == pytest.approx([4], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((control,), "values: must be a list"),
        (([], "deep"), "method="),
        (("hjb",), "problems: must be a list"),
        ((float, [1]), "number 0 is 1.0"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    with pytest.raises(bt.InputError, match=message):
        bt.sweep(*arguments)
