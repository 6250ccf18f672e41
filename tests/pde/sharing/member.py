"""One process of a job: `python -m tests.pde.sharing.member FOLDER CASES WHERE [PROCESSES RANK]`.

It leaves in the folder what each case gave, and the random numbers that its devices used.
"""

import json
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import backtilt as bt
from backtilt.pde.estimator.paths import Simulator
from tests.pde.known import SLOPE, exact_wave, wave

#: For E cos(SLOPE·W₁), as |SLOPE| is 1.
COSINE = np.exp(-0.5)


def cosine(scale=1.0):
    return bt.PDE(bt.Brownian(np.zeros(3)), 1.0, terminal=lambda x: scale * jnp.cos(SLOPE @ x))


def plain(rank):
    return bt.solve(cosine(), "monte-carlo", rtol=2e-5).to_dict()


def deep(rank):
    return bt.solve(wave(), "deep").to_dict()


def region(rank):
    terminal, driver = lambda x: 1 / (1 + jnp.exp(-1 - SLOPE @ x)), lambda u, z: (u - 1.5) * (SLOPE @ z)
    problem = bt.PDE(bt.Brownian(np.zeros(3)), 1.0, terminal=terminal, driver=driver, region=bt.Box(-1, 1))
    solution, rng = bt.solve(problem, "deep", rtol=0.01), np.random.default_rng(0)
    times, points = rng.random(2000), rng.uniform(-1, 1, (2000, 3))
    truth = exact_wave(times, points)[0]
    return solution.to_dict() | {"error": np.linalg.norm(solution.value(times, points) - truth) / np.linalg.norm(truth)}


def unshared(rank):
    """The limit, which differs, stops the grid short of this tolerance."""
    line = bt.PDE(bt.Brownian([0.0]), 1.0, terminal=lambda x: jnp.cos(x[0]))
    solutions = [bt.solve(line, "grid", rtol=1e-15, time_limit=3 + 100 * rank), bt.solve(cosine(), "picard")]
    return [solution.estimate.to_dict() for solution in solutions]


def bound(rank):
    found = bt.bounds(bt.PDE(bt.Brownian(np.zeros(3)), 1.0, terminal=lambda x: SLOPE @ x), bt.KL(8.0), rtol=3e-3)
    return [found.lower.to_dict(), found.upper.to_dict()]


def mishaps(rank):
    """After each, the processes must be in step for the next."""

    def failing(self, *arguments, **options):
        raise MemoryError("no room")

    def attempt(problem, method="monte-carlo", **options):
        try:
            return bt.solve(problem, method, **options).estimate.value
        except (bt.ClusterError, bt.InputError) as error:
            return f"{type(error).__name__}: {error}"

    found = [attempt(cosine(1 + rank)), attempt(cosine(), seed=rank), attempt(wave())]
    walk, Simulator.walk = Simulator.walk, failing if rank else Simulator.walk
    found.append(attempt(cosine()))
    Simulator.walk = walk
    return [*found, attempt(cosine()), None if rank else attempt(cosine())]


def endless(rank):
    said = []

    def progress(state):
        if state.estimate and not said:
            said.append(print("under way", flush=True))

    try:
        bt.solve(cosine(), "monte-carlo", rtol=1e-12, time_limit=3600, progress=progress)
    except bt.Interrupted as stop:
        return stop.solution.to_dict()


def record(noises):
    """Keep the first increments of each walk on the pool, by device. Others are the same in all, and count once."""
    walk = Simulator.walk

    def recording(self, weights, grids, rng, *, increments=None, **options):
        def stream():
            for index, noise in enumerate(increments or (self.increments(rng, step) for step in grids[-1][:, 3])):
                if index == 0 and dealt:
                    noises.setdefault(str(noise.device.id), []).append(np.asarray(noise, float)[:, :3])
                yield noise

        dealt = hasattr(self.run.team._beside, "seconds")
        return walk(self, weights, grids, rng, increments=stream(), **options)

    Simulator.walk = recording


if __name__ == "__main__":
    folder, cases, where, *numbers = sys.argv[1:]
    rank, noises = bt.distribute(where, *map(int, numbers)).rank, {}
    if cases != "endless":
        record(noises)
    found = {case: globals()[case](rank) for case in cases.split(",")}
    Path(folder, f"{rank}.json").write_text(json.dumps(found))
    np.savez(Path(folder, f"{rank}.npz"), **{device: np.concatenate(rows) for device, rows in noises.items()})
