"""One Picard iterate of level n with M = n, on the Allen-Cahn problem of Becker and others (2020).

    python -m benchmarks.picard_speed [--dims D ...] [--levels N ...]

That is what their code times. `solve` does more: it chooses the levels, and gives an interval and the gradient.
"""

import argparse
import time

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from backtilt.estimate import Tolerance
from backtilt.pde.nested.hops import Chance, Hops
from backtilt.pde.nested.picard import Iterates
from backtilt.pde.nested.split import Centre, Split
from backtilt.pde.run import Run
from backtilt.pde.study import Study

TASKS, POINTS = 2, 4


def allen_cahn(dim: int) -> bt.PDE:
    def reaction(u):
        clipped = jnp.clip(u, -4, 4)
        return clipped - clipped**3

    noise = bt.Brownian(np.zeros(dim), 2**0.5)
    return bt.PDE(noise, 1.0, terminal=lambda x: 1 / (2 + 0.4 * x @ x), driver=reaction)


def iterates(hops: Hops, level: int) -> tuple[np.ndarray, float]:
    """Independent realisations, and the seconds that each took once compiled."""
    scheme = Iterates(hops, pathwise=False, copies=level)
    draw = lambda level, rng: scheme.iterate(level, Chance(rng, 1), hops.start(POINTS)).fine[:, 0]
    draw(2, hops.run.generator())
    started = time.perf_counter()
    values = np.concatenate(hops.run.batches(lambda rng: draw(level, rng), TASKS))
    return hops.split.start_guess + values, (time.perf_counter() - started) / len(values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--dims", nargs="+", type=int, default=[10, 100, 1000], metavar="D")
    parser.add_argument("--levels", nargs="+", type=int, default=[5, 6], metavar="N")
    options = parser.parse_args()
    for dim in options.dims:
        study = Study(allen_cahn(dim), Run(Tolerance(1e-3, 0, given=True), 1e9, seed=0))
        hops = Hops(Split(study, Centre.of(study), steps=1), study.run, np.float32)
        for level in options.levels:
            values, seconds = iterates(hops, level)
            spread = values.std(ddof=1) / values.mean()
            print(
                f"d = {dim:<5} n = {level}  {seconds:8.3f} s  mean {values.mean():.6g}  spread {spread:.1e}", flush=True
            )


if __name__ == "__main__":
    main()
