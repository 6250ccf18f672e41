"""Effective samples a second, each run in a new process: python -m benchmarks.sampler_speed.

It needs ArviZ, which judges every sampler's draws alike, and BlackJAX, the peer. Neither is a dependency.
"""

import argparse
import json
import time

import jax
import jax.numpy as jnp
import numpy as np

import backtilt as bt
from benchmarks.measure import measure
from benchmarks.sampler_coverage import SAMPLERS, correlated

OURS = {type(sampler).__name__: sampler for sampler in SAMPLERS}
#: The peer's chains, its leapfrog steps (None for NUTS), and the kind of mass matrix that it learns.
PEERS = {
    f"BlackJAX {'NUTS' if steps is None else f'HMC, {steps} steps'}, {chains} chains, {kind}": (chains, steps, kind)
    for chains, kind in ((4, "dense"), (64, "dense"), (64, "diagonal"))
    for steps in (3, 10, 30, None)
}
DRAWS = 128_000


def gaussian(dim):
    precision = np.linalg.inv(correlated(dim))
    return lambda x: x @ precision @ x / 2


def logistic(dim):
    """A regression on 500 rows of correlated features, with a standard normal prior."""
    random = np.random.default_rng(0)
    features = random.multivariate_normal(np.zeros(dim), correlated(dim), 500) / np.sqrt(dim)
    signs = np.where(random.logistic(size=500) < features @ random.standard_normal(dim), 1.0, -1.0)
    signed = signs[:, None] * features
    return lambda x: jnp.sum(jax.nn.softplus(-(signed @ x))) + x @ x / 2


TARGETS = {"gaussian": gaussian, "logistic": logistic}


def ours(potential, dim, name):
    return bt.sample(bt.Target(potential, dim), OURS[name], draws=DRAWS // 64).draws


def peer(potential, dim, name):
    """Stan's warm-up of 1,000 steps on one chain, whose tuning all the chains then share."""
    import blackjax

    jax.config.update("jax_enable_x64", True)
    chains, steps, kind = PEERS[name]
    algorithm, fixed = (blackjax.nuts, {}) if steps is None else (blackjax.hmc, {"num_integration_steps": steps})
    density, (warm, move) = lambda x: -potential(x), jax.random.split(jax.random.key(0))
    adaptation = blackjax.window_adaptation(algorithm, density, is_mass_matrix_diagonal=kind == "diagonal", **fixed)
    (state, tuning), _ = adaptation.run(warm, jnp.zeros(dim), 1000)
    step = algorithm(density, **tuning).step

    def chain(key):
        advance = lambda state, key: (new := step(key, state)[0], new.position)
        return jax.lax.scan(advance, state, jax.random.split(key, DRAWS // chains + 100))[1][100:]

    return np.asarray(jax.jit(jax.vmap(chain))(jax.random.split(move, chains)))


def run(target, dim, name):
    """The effective size is the least over the coordinates and their squares."""
    potential, started = TARGETS[target](dim), time.perf_counter()
    draws = (ours if name in OURS else peer)(potential, dim, name)
    seconds = time.perf_counter() - started
    import arviz

    series = np.concatenate([draws, (draws - draws.mean(axis=(0, 1))) ** 2], axis=2)
    size = float(arviz.ess(arviz.convert_to_dataset(series), method="mean").x.min()) if draws.size else 0.0
    print(json.dumps([seconds, size]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--dims", nargs="+", type=int, default=[10, 100])
    parser.add_argument("--samplers", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--here", action="store_true", help="run the first of each, in this process")
    options = parser.parse_args()
    if options.here:
        return run(options.targets[0], options.dims[0], options.samplers[0])
    for target in options.targets:
        for dim in options.dims:
            for name in options.samplers:
                choice = "--targets", target, "--dims", str(dim), "--samplers", name
                seconds, size = json.loads(measure(["-m", "benchmarks.sampler_speed", "--here", *choice])[2])
                print(
                    f"{target}, d = {dim}, {name}: {size:,.0f} in {seconds:.1f} s, {size / seconds:,.0f}/s", flush=True
                )
    return None


if __name__ == "__main__":
    main()
