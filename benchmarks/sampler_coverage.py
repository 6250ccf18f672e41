"""How often the samplers' intervals hold: python -m benchmarks.sampler_coverage [--trials N] [--only NAME …]."""

import argparse
import functools
import math
from importlib import import_module
from unittest import mock

import jax.numpy as jnp
import numpy as np
from scipy import integrate, special

import backtilt as bt

SAMPLERS = bt.RandomisedHMC(), bt.Underdamped(), bt.Overdamped(), bt.BouncyParticle(), bt.ZigZag()


def mean_under(potential, observable, ends=(-8, 8)):
    total = lambda f: integrate.quad(lambda x: f(x) * math.exp(-potential(x)), *ends, points=[-1, 0, 1])[0]
    return total(observable) / total(lambda x: 1)


def correlated(dim):
    """A covariance with neighbours correlated by 0.8, and deviations of 1, 2 and 3 in turn."""
    index = np.arange(dim)
    return 0.8 ** np.abs(index[:, None] - index) * np.outer(1 + index % 3, 1 + index % 3)


def gaussian(covariance, **constants):
    precision = np.linalg.inv(covariance)
    return bt.Target(lambda x: x @ precision @ x / 2, len(precision), **constants)


def funnel(deviation):
    """x[0] is normal, and is the logarithm of the other coordinates' variance."""
    return lambda x: (x[0] / deviation) ** 2 / 2 + jnp.sum(x[1:] ** 2 * jnp.exp(-x[0]) + x[0]) / 2


tilted_well = lambda x: 2 * (x**2 - 1) ** 2 + x / 2
soft = lambda x: x**2 / 2 + 2 * np.logaddexp(0, 2 * x)
WELL = bt.Target(lambda x: tilted_well(x[0]) + (x[1] - x[0]) ** 2 / 2, 2)
SOFT = bt.Target(lambda x: jnp.sum(x**2 / 2 + 2 * jnp.logaddexp(0, 2 * x)), 3, convexity=1, smoothness=3)
#: A target, an observable and its mean.
PROBLEMS = {
    "correlated Gaussian": (gaussian(correlated(10)), lambda x: x[0] * x[1], 1.6),
    "double well": (WELL, lambda x: x[1], mean_under(tilted_well, lambda x: x)),
    "convex, with constants": (SOFT, bt.Bounded(lambda x: x[0] > 0, 0, 1), mean_under(soft, lambda x: x > 0)),
    "3σ event": (gaussian(np.eye(2)), lambda x: x[0] > 3, special.ndtr(-3)),
    "Student, 5 degrees": (bt.Target(lambda x: 3 * jnp.log1p(x[0] ** 2 / 5), 1), lambda x: jnp.abs(x[0]), 0.94901672),
    "log-gamma": (bt.Target(lambda x: jnp.sum(jnp.exp(x) - x), 3), lambda x: x[0], -np.euler_gamma),
    "banana": (bt.Target(lambda x: x[0] ** 2 / 2 + 2 * (x[1] - x[0] ** 2) ** 2, 2), lambda x: x[1], 1.0),
    "funnel": (bt.Target(funnel(1.5), 5), lambda x: x[0] + 1, 1.0),
}


def compiling_once():
    """Runs of one problem share their compiled code."""
    verb = import_module("backtilt.samplers.sample")
    return mock.patch.object(verb, "Programs", functools.cache(verb.Programs))


def trials(name, sampler, seeds, **options):
    """Each run's error in half-widths, NaN if it gave no interval; and whether its guarantee held, if it gave one."""
    target, observable, truth = PROBLEMS[name]
    errors, held = [], []
    for seed in seeds:
        found = bt.sample(target, sampler, observable, seed=seed, **options)
        estimate, bernstein = found.estimate, found.bernstein
        errors.append(math.nan if estimate.low is None else (estimate.value - truth) / estimate.half_width)
        held += [bernstein.low <= truth <= bernstein.high] if bernstein.guaranteed else []
    return np.array(errors), held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    with compiling_once():
        for name in options.only:
            for sampler in SAMPLERS:
                errors, held = trials(name, sampler, seeds, rtol=0.1, time_limit=10)
                given = errors[~np.isnan(errors)]
                figures = f"worst {np.abs(given).max():.2f}, mean {given.mean():+.2f}" if given.size else ""
                print(
                    f"{name}, {type(sampler).__name__}: {np.sum(np.abs(given) <= 1)} of {given.size} hold, {figures}"
                    + (f"; {sum(held)} of {len(held)} guarantees hold" if held else ""),
                    flush=True,
                )


if __name__ == "__main__":
    main()
