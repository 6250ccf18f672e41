"""How often the intervals of bounds from samples hold the law's own bound.

    python -m benchmarks.sample_coverage [--trials 2000] [--set normal|other]

The truths come from the known law. It exits with 1 if a row of the normal set covers less than 93%.
"""

import argparse
import sys

import numpy as np
from scipy import signal, stats

import backtilt as bt

NORMAL = stats.norm()
BUDGETS = bt.KL([0.01, 0.1, 0.3, 1.0])


def series(rng, law, rows, correlation):
    """Draws from the law, whose normal scores are a stationary autoregression."""
    noise = rng.standard_normal(rows)
    noise[1:] *= np.sqrt(1 - correlation**2)
    scores = signal.lfilter([1.0], [1.0, -correlation], noise)
    return scores if law is NORMAL else law.ppf(NORMAL.cdf(scores))


SETS = {
    "normal": [("normal", NORMAL, 10_000, correlation, BUDGETS, "mean") for correlation in (0.0, 0.9)],
    "other": [
        ("normal", NORMAL, 100, 0.0, BUDGETS, "mean"),
        ("normal", NORMAL, 1_000, 0.0, bt.KL([0.1, 1.0, 2.0, 3.0]), "mean"),
        ("normal", NORMAL, 1_000, 0.9, BUDGETS, "mean"),
        ("normal", NORMAL, 10_000, 0.0, bt.KL([2.0, 3.0, 4.0]), "mean"),
        ("exponential", stats.expon(), 10_000, 0.0, BUDGETS, "mean"),
        ("exponential", stats.expon(), 1_000, 0.5, BUDGETS, "mean"),
        ("uniform", stats.uniform(), 1_000, 0.0, bt.KL([0.1, 1.0, 3.0]), "mean"),
        ("Poisson(2)", stats.poisson(2), 2_000, 0.0, bt.KL([0.1, 1.0, 2.0]), "mean"),
        ("lognormal", stats.lognorm(1), 10_000, 0.0, bt.KL([0.01, 0.1]), "mean"),
        ("lognormal", stats.lognorm(1), 1_000, 0.0, bt.KL([0.01, 0.1]), "mean"),
        ("Student(4)", stats.t(4), 10_000, 0.0, bt.KL([0.01, 0.1]), "mean"),
        ("lognormal", stats.lognorm(1), 10_000, 0.0, bt.ChiSquare([0.1, 1.0]), "mean"),
        ("normal", NORMAL, 2_000, 0.5, bt.KL([0.01, 0.1]), "variance"),
        ("normal", NORMAL, 2_000, 0.9, bt.KL([0.01, 0.1]), bt.Probability(above=2)),
        ("normal", NORMAL, 5_000, 0.5, bt.KL([0.01, 0.05]), bt.Quantile(0.95)),
        ("normal", NORMAL, 2_000, 0.0, bt.ChiSquare([0.1]), bt.Shortfall(0.95, "upper")),
        ("normal", NORMAL, 2_000, 0.5, bt.Wasserstein([0.1], 2), bt.Shortfall(0.95, "upper")),
    ],
}


def study(law, rows, correlation, ball, quantity, trials, seed=0):
    """By budget and side: how many intervals were given, and how many of them held."""
    truth, rng = bt.bounds(law, ball, quantity), np.random.default_rng(seed)
    counts = np.zeros((len(truth), 2, 2), int)
    for _ in range(trials):
        curve = bt.bounds(bt.Samples(series(rng, law, rows, correlation)), ball, quantity)
        for index, (found, exact) in enumerate(zip(curve, truth, strict=True)):
            for side, (bound, known) in enumerate([(found.lower, exact.lower), (found.upper, exact.upper)]):
                if bound.status != "unreliable":
                    counts[index, side] += 1, bound.low - 1e-9 <= known.value <= bound.high + 1e-9
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--set", choices=SETS, default="normal")
    options, worst = parser.parse_args(), 1.0
    print("budget: lower held/given, upper held/given")
    for name, law, rows, correlation, ball, quantity in SETS[options.set]:
        counts = study(law, rows, correlation, ball, quantity, options.trials)
        print(f"{name}, {rows:,} rows, autocorrelation {correlation}, {quantity}, {ball.measure}")
        for budget, sides in zip(ball.budgets, counts, strict=True):
            shown = (f"{held}/{given} = {held / max(given, 1):.1%}" for given, held in sides)
            print(f"  {budget:g}: {', '.join(shown)}", flush=True)
            worst = min(worst, sides[:, 1].sum() / max(sides[:, 0].sum(), 1))
    return int(options.set == "normal" and worst < 0.93)


if __name__ == "__main__":
    sys.exit(main())
