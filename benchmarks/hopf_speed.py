"""Microseconds a point for `hopf` in a batch, on one core: python -m benchmarks.hopf_speed [--dim 16].

As in Darbon and Osher's tables, points are uniform on [-10, 10]^d and times on [0, 10].
"""

import argparse
import time
import warnings

import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp

import backtilt as bt


def functions(dim):
    """The Hamiltonians and the initial data, by name."""
    diagonal, dense = 1 + np.arange(dim) / max(dim - 1, 1), np.eye(dim) + 1
    hamiltonians = {
        "l1": lambda p: jnp.abs(p).sum(),
        "l2": jnp.linalg.norm,
        "l∞": lambda p: jnp.abs(p).max(),
        "√(p·Dp)": lambda p: jnp.sqrt(p @ (diagonal * p)),
        "√(p·Ap)": lambda p: jnp.sqrt(p @ dense @ p),
        "l2²/2": lambda p: p @ p / 2,
        "min(l1, √(p·Dp))": lambda p: jnp.minimum(jnp.abs(p).sum(), jnp.sqrt(4 * p @ (diagonal * p))),
    }
    data = {
        "l2²/2": lambda x: x @ x / 2,
        "l1²/2": lambda x: jnp.abs(x).sum() ** 2 / 2,
        "l∞²/2": lambda x: jnp.abs(x).max() ** 2 / 2,
        "x·Dx/2": lambda x: x @ (diagonal * x) / 2,
        "x·Ax/2": lambda x: x @ dense @ x / 2,
        "l1": lambda x: jnp.abs(x).sum(),
        "logsumexp": logsumexp,
        "min of two": lambda x: x @ x / 2 - jnp.abs(x.sum()),
    }
    return hamiltonians, data


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dim", type=int, default=16)
    parser.add_argument("--points", type=int, default=10_000)
    parser.add_argument("--rtol", type=float)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "hopf could not vouch")  # the table counts those points
    random = np.random.default_rng(0)
    times, points = random.uniform(0, 10, options.points), random.uniform(-10, 10, (options.points, options.dim))
    hamiltonians, data = functions(options.dim)
    print(
        "| J, and H across: value / gradient |",
        " | ".join(hamiltonians),
        "|\n" + "|---" * (len(hamiltonians) + 1) + "|",
    )
    for name, initial in data.items():
        cells = []
        for hamiltonian in hamiltonians.values():
            problem = bt.HamiltonJacobi(points[0], 10.0, hamiltonian=hamiltonian, initial=initial)
            solution, figures = bt.solve(problem, rtol=options.rtol), []
            for evaluate in solution.value, solution.gradient:
                started = time.perf_counter()
                unsolved = np.isnan(evaluate(times, points)).reshape(len(times), -1).any(1).sum()
                figure = f"{1e6 * (time.perf_counter() - started) / len(times):.0f}"
                figures.append(figure + (f" ({unsolved} NaN)" if unsolved else ""))
            cells.append(" / ".join(figures))
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
