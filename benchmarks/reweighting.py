"""Bounds for a diffusion beside plain reweighting in NumPy, given the same time: python -m benchmarks.reweighting.

The payoff is log((1 + |X|²)/2) for X = √2 W in 100 dimensions at time 1. Its law is that of log(½ + χ²₁₀₀), so the
true bounds come from quadrature.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
from scipy import optimize, special, stats

import backtilt as bt

DIM = 100


def ends(values, log_weights, budget):
    """The lower and the upper bound for weighted values."""

    def side(signed):
        objective = lambda log: (special.logsumexp(np.exp(log) * signed + log_weights) + budget) / np.exp(log)
        return min(optimize.minimize_scalar(objective, bounds=(0, 12), options={"xatol": 1e-7}).fun, signed.max())

    return np.array([-side(-values), side(values)])


def truth(budget):
    logs = np.linspace(-5, 8, 200_001)
    log_weights = stats.chi2.logpdf(np.exp(logs), DIM) + logs
    return ends(np.log(0.5 + np.exp(logs)), log_weights - special.logsumexp(log_weights), budget)


def reweight(budget, seconds, seed):
    """All the time goes on drawing, on two threads. The search over c is not counted."""
    deadline = time.perf_counter() + seconds

    def draw(rng):
        payoffs = []
        while time.perf_counter() < deadline:
            noise = rng.standard_normal((2000, DIM), np.float32)
            payoffs.append(np.log(0.5 + np.einsum("ij,ij->i", noise, noise)))
        return np.concatenate(payoffs, dtype=np.float64)

    with ThreadPoolExecutor(2) as pool:
        values = np.concatenate(list(pool.map(draw, np.random.default_rng(seed).spawn(2))))
    return ends(values, -np.log(len(values)), budget), len(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budgets", type=float, nargs="+", default=[1, 10, 30])
    options = parser.parse_args()
    seeds = range(options.seeds)
    problem = bt.PDE(bt.Brownian(np.zeros(DIM), 2**0.5), 1.0, terminal=lambda x: jnp.log((1 + x @ x) / 2))
    print("root-mean-square error of both bounds, over the seeds")
    for budget in options.budgets:
        exact, ours, theirs, times = truth(budget), [], [], []
        for seed in seeds:
            started = time.perf_counter()
            found = bt.bounds(problem, bt.KL(budget), rtol=1e-4, seed=seed)
            times.append(time.perf_counter() - started)
            ours.append([found.lower.value, found.upper.value] - exact)
            plain, draws = reweight(budget, times[-1], seed)
            theirs.append(plain - exact)
        our_error, their_error = (np.sqrt(np.mean(np.square(errors))) for errors in (ours, theirs))
        print(
            f"budget {budget:>2g}: {np.median(times):4.1f} s; backtilt ({found.upper.method}) {our_error:.1e}; "
            f"reweighting {draws:.1e} draws {their_error:.1e}; ratio {their_error / our_error:.3g}",
            flush=True,
        )


if __name__ == "__main__":
    main()
