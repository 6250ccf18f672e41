"""Checks the error that a solution reports over its region against the true one, on 200,000 points.

python -m benchmarks.regions [NAME ...] [--seed N] [--time-limit SECONDS]
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from scipy import stats

import backtilt as bt
from benchmarks.calibration.stopped import down_and_out, with_source


def burgers(d=10):
    slope = np.cos(np.arange(d)) / np.linalg.norm(np.cos(np.arange(d)))
    u, driver = lambda t, x: jax.nn.sigmoid(t + slope @ x), lambda u, z: (u - 1.5) * (slope @ z)
    return (
        bt.PDE(bt.Brownian(np.zeros(d)), 1.0, terminal=lambda x: u(1, x), driver=driver, region=bt.Box(-2, 2)),
        u,
        2e-3,
    )


def regulator(d=50):
    a = np.linspace(0.05, 0.3, d)
    u = lambda t, x: jnp.sum(a * x**2 / (1 + 2 * a * (1 - t)) + jnp.log1p(2 * a * (1 - t)) / 2)
    process, driver = bt.Brownian(np.zeros(d)), lambda z: -z @ z / 2
    return bt.PDE(process, 1.0, terminal=lambda x: u(1, x), driver=driver, region=stats.norm(0.3, 1)), u, 3e-3


def reaction(d=5):
    u = lambda t, x: jnp.cos(x[0] + t) * jnp.exp(-x @ x / 8) + x[1] * x[2] / 4
    driver = with_source(u, lambda x: -x, lambda x: 0.7 * np.eye(d), lambda u, z: u - u**3)
    process = bt.OrnsteinUhlenbeck(np.zeros(d), 0.7, reversion=1.0)
    return bt.PDE(process, 1.0, terminal=lambda x: u(1, x), driver=driver, region=bt.Box(-1.5, 1.5)), u, 5e-3


def digital(d=8):
    u = lambda t, x: ndtr(x.sum() / (d * (1 - t)) ** 0.5)
    return bt.PDE(bt.Brownian(np.zeros(d)), 1.0, terminal=lambda x: x.sum() > 0, region=bt.Box(-1, 1)), u, 2e-2


def barrier(d=4):
    process, call = bt.Geometric(np.full(d, 100.0), 0.3, drift=0.04), lambda x: jnp.maximum(x[0] - 100, 0)
    limits = {"domain": bt.Box([90] + [0] * (d - 1)), "boundary": 0.0, "region": bt.Box(85, 130)}
    return bt.PDE(process, 1.0, terminal=call, discount=0.04, **limits), lambda t, x: down_and_out(1 - t, x[0]), 5e-3


def bump(d=5):
    """Nearly all of a poor network's error is on a thousandth of the region."""
    width = lambda t: 0.25**2 + 0.2**2 * (1 - t)
    u = lambda t, x: 1 + 10 * (0.25**2 / width(t)) ** (d / 2) * jnp.exp(-x @ x / (2 * width(t)))
    return bt.PDE(bt.Brownian(np.full(d, 0.5), 0.2), 1.0, terminal=lambda x: u(1, x), region=bt.Box(-2, 2)), u, 1e-2


def lognormal(d=4):
    problem = bt.PDE(bt.Geometric(np.ones(d), 0.2), 1.0, terminal=lambda x: x[0] ** 2, region=stats.lognorm(0.7))
    return problem, lambda t, x: x[0] ** 2 * jnp.exp(0.04 * (1 - t)), 5e-2


def poisson(d=10):
    u = lambda t, x: 1 + x[0] * x[1] + 2 * x[2] - x @ x
    limits = {"domain": bt.Ball(1.0), "boundary": lambda x: u(0, x), "region": bt.Ball(1.0)}
    return bt.PDE(bt.Brownian(np.zeros(d)), np.inf, driver=float(d), **limits), u, 1e-2


PROBLEMS = {
    build.__name__: build for build in (burgers, regulator, reaction, digital, barrier, bump, lognormal, poisson)
}


def true_errors(solution, u, count=200_000):
    """Relative, of the value and of the gradient."""
    problem, rng = solution.problem, np.random.default_rng(1)
    t, x = rng.random(count) * (0 if problem.steady else problem.horizon), problem.region.points(rng, count)
    with jax.enable_x64(True):
        truths = map(np.asarray, jax.vmap(jax.value_and_grad(u, 1))(t, x))
        found = solution.value(t, x, extrapolate=True), solution.gradient(t, x, extrapolate=True)
        return [np.linalg.norm(mine - true) / np.linalg.norm(true) for mine, true in zip(found, truths, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PROBLEMS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--time-limit", type=float, default=60)
    options = parser.parse_args()
    for name in options.names or PROBLEMS:
        (problem, u, rtol), started = PROBLEMS[name](), time.perf_counter()
        solution = bt.solve(problem, rtol=rtol, seed=options.seed, time_limit=options.time_limit)
        line = f"{name:<10} rtol {rtol:g} {time.perf_counter() - started:5.1f} s {solution.estimate.status:<10}"
        if solution.estimate.status != "unreliable":
            reported = solution.region_error.value, solution.region_error.gradient
            for label, said, true in zip(("u", "∇u"), reported, true_errors(solution, u), strict=True):
                line += f" {label} {true:.2%}" + (f" in [{said.low:.2%}, {said.high:.2%}]" if said else "")
        print(line, solution.estimate.reason or "", flush=True)


if __name__ == "__main__":
    main()
