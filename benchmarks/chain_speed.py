"""Bounds on large chains and steady states, each in a new process: python -m benchmarks.chain_speed [--peer]."""

import argparse
import time

import numpy as np
from scipy import optimize, sparse
from scipy.sparse import linalg

import backtilt as bt
from benchmarks.measure import measure


def with_diagonal(rates):
    return sparse.csr_array(rates - sparse.diags_array(rates.sum(axis=1)))


def scattered(size):
    """Ten jumps from each state: to the next, and to nine at random. The observable is normal noise."""
    random = np.random.default_rng(0)
    weights, columns = random.random((size, 10)) + 0.1, random.integers(size, size=(size, 10))
    columns[:, 0] = (np.arange(size) + 1) % size
    entries = (weights / weights.sum(axis=1, keepdims=True)).ravel(), columns.ravel(), 10 * np.arange(size + 1)
    return bt.Chain(sparse.csr_array(entries, (size, size)), start=0), random.standard_normal(size)


def queue(size, load):
    rates = sparse.diags_array([np.full(size - 1, load), np.ones(size - 1)], offsets=[1, -1])
    return bt.Chain(generator=with_diagonal(rates), start=0), np.arange(size)


def tandem(side):
    up, same = sparse.eye_array(side, k=1), sparse.eye_array(side)
    rates = 0.8 * sparse.kron(up, same) + sparse.kron(up.T, up) + 1.1 * sparse.kron(same, up.T)
    return bt.Chain(generator=with_diagonal(rates), start=0), np.add.outer(range(side), range(side)).ravel()


ERGODIC = lambda rate: lambda chain, f: (chain.ergodic(f), bt.KLRate(rate))
STEADY = lambda chain, f: (bt.SteadyState(chain.ergodic(f)), bt.KLRate(1e-3))
HITTING = lambda chain, f: (chain.hitting(1, f >= np.sort(f)[-len(f) // 100]), bt.KL(0.1))
DISCOUNTED = lambda chain, f: (chain.discounted(f, 0.01), bt.KL(0.1))
HORIZON = lambda chain, f: (chain.horizon(f, 1000), bt.KL(0.1))
CASES = {
    "scattered, 10^6 states, long run at 0.1": (lambda: scattered(10**6), ERGODIC(0.1)),
    "scattered, 10^5 states, long run at 0.1": (lambda: scattered(10**5), ERGODIC(0.1)),
    "scattered, 10^5 states, long run at 1": (lambda: scattered(10**5), ERGODIC(1.0)),
    "queue at load 0.999, 10^4 states, long run at 0.01": (lambda: queue(10**4, 0.999), ERGODIC(0.01)),
    "queue at load 0.5, 10^4 states, long run at 0.01": (lambda: queue(10**4, 0.5), ERGODIC(0.01)),
    "queue at load 0.999, 10^5 states, long run at 0.01": (lambda: queue(10**5, 0.999), ERGODIC(0.01)),
    "two queues in tandem, 10^4 states, long run at 0.01": (lambda: tandem(100), ERGODIC(0.01)),
    **{
        f"{name}, {kind}": (build, ask)
        for name, build in [
            ("scattered, 10^5 states", lambda: scattered(10**5)),
            ("queue at load 0.99, 10^4 states", lambda: queue(10**4, 0.99)),
        ]
        for kind, ask in [("hitting", HITTING), ("discounted", DISCOUNTED), ("horizon", HORIZON)]
    },
    "scattered, 10^6 states, steady state": (lambda: scattered(10**6), STEADY),
    "scattered, 10^5 states, steady state": (lambda: scattered(10**5), STEADY),
    "queue at load 0.999, 10^4 states, steady state": (lambda: queue(10**4, 0.999), STEADY),
    "two queues in tandem, 10^4 states, steady state": (lambda: tandem(100), STEADY),
    "double well, steady state": (
        lambda: [bt.Potential(lambda x: 2 * (x**2 - 1) ** 2, lambda x: x > 0)],
        lambda wells: (bt.SteadyState(wells, limits=(0, 1)), bt.KLRate(1e-3)),
    ),
}


def run(name):
    build, ask = CASES[name]
    started = time.perf_counter()
    found = bt.bounds(*ask(*build()))
    widest = max(bound.half_width / abs(bound.value or 1) for bound in (found.lower, found.upper))
    print(f"{time.perf_counter() - started:.1f} s, to {widest:.0e}: [{found.lower.value:.9g}, {found.upper.value:.9g}]")


def peer(size, rate):
    """Both sides, as one would write them with SciPy alone."""
    chain, f = scattered(size)
    matrix, started = chain.transition, time.perf_counter()

    def side(signed):
        root = lambda c: linalg.eigs(sparse.diags_array(np.exp(c * signed)) @ matrix, 1, v0=np.ones(size))[0][0].real
        return optimize.minimize_scalar(lambda c: (np.log(root(c)) + rate) / c, bounds=(1e-3, 2), method="bounded").fun

    lower, upper = -side(-f), side(f)
    print(f"SciPy, {size:,} states: {time.perf_counter() - started:.1f} s: [{lower:.9g}, {upper:.9g}]")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="store_true", help="also minimise over ARPACK's Perron root")
    parser.add_argument("--case", choices=CASES, help="one case, in this process")
    options = parser.parse_args()
    if options.case:
        return run(options.case)
    for name in CASES:
        _, megabytes, output = measure(["-m", "benchmarks.chain_speed", "--case", name])
        print(f"{name}: {megabytes:.0f} MB, {output.decode().strip()}", flush=True)
    return peer(10**6, 0.1) if options.peer else None


if __name__ == "__main__":
    main()
