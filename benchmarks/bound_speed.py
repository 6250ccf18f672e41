"""Bounds from samples, timed beside SciPy's scalar minimiser over logsumexp: python -m benchmarks.bound_speed."""

import argparse
import statistics
import time
import tracemalloc

import numpy as np
from scipy import optimize, special, stats

import backtilt as bt


def seconds(task, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        task()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def peer(values, budget):
    """Both sides, as one would write them with SciPy alone."""

    def side(signed):
        objective = lambda c: (special.logsumexp(c * signed) - np.log(len(signed)) + budget) / c
        return optimize.minimize_scalar(objective, bounds=(1e-6, 10), method="bounded").fun

    return -side(-values), side(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    rows = parser.parse_args().rows
    values, budgets = np.random.default_rng(0).standard_normal(rows), np.geomspace(1e-3, 2, 100)
    ours = lambda budget, quantity="mean": bt.bounds(bt.Samples(values), bt.KL(budget), quantity)
    started, reference = time.perf_counter(), peer(values, 0.1)
    theirs, found = time.perf_counter() - started, ours(0.1)
    gap = max(abs(found.lower.sample_value - reference[0]), abs(found.upper.sample_value - reference[1]))
    print(f"{rows:,} rows. SciPy, both sides: {theirs:.2f} s. The answers differ by {gap:.0e}.")
    for name, budget, count in ("both sides", 0.1, 1), ("100 budgets", budgets, 100):
        taken = seconds(lambda budget=budget: ours(budget))
        tracemalloc.start()
        ours(budget)
        memory = 1 + tracemalloc.get_traced_memory()[1] / values.nbytes
        tracemalloc.stop()
        print(f"{name}: {taken:.2f} s, {count * theirs / taken:.0f} times faster; {memory:.1f} times the data's memory")
    for quantity in "variance", bt.Quantile(0.99), bt.Shortfall(0.95, "upper"):
        print(f"{quantity}: {seconds(lambda quantity=quantity: ours(0.05, quantity), 1):.2f} s")
    print(f"a gamma distribution: {seconds(lambda: bt.bounds(stats.gamma(3.0), bt.KL(0.1))):.3f} s")


if __name__ == "__main__":
    main()
