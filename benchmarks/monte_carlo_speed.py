"""`monte-carlo` beside plain NumPy, on a call on the geometric mean of 100 correlated assets.

    python -m benchmarks.monte_carlo_speed [RTOL ...]

Each time is a whole new process, which samples until its 95% half-width meets the tolerance.
"""

import argparse
import json
import math
from statistics import NormalDist

from benchmarks.measure import measure

DIM, SPOT, VOLATILITY, CORRELATION, RATE = 100, 100.0, 0.25, 0.3, 0.05
OURS = f"""
import json, sys, jax.numpy as jnp, backtilt as bt
assets = bt.Geometric([{SPOT}] * {DIM}, {VOLATILITY}, drift={RATE}, correlation={CORRELATION})
payoff = lambda x: jnp.maximum(jnp.exp(jnp.log(x).mean()) - {SPOT}, 0)
problem = bt.PDE(assets, 1.0, terminal=payoff, discount={RATE})
estimate = bt.solve(problem, "monte-carlo", rtol=float(sys.argv[1])).estimate
print(json.dumps([estimate.value, estimate.half_width]))
"""
PLAIN = f"""
import json, sys, numpy as np
rng, count, total, squares = np.random.default_rng(0), 0, 0.0, 0.0
factor = {VOLATILITY} * np.linalg.cholesky({CORRELATION} + (1 - {CORRELATION}) * np.eye({DIM}))
while True:
    logs = np.log({SPOT}) + {RATE} - {VOLATILITY}**2 / 2 + rng.standard_normal((4096, {DIM})) @ factor.T
    payoffs = np.exp(-{RATE}) * np.maximum(np.exp(logs.mean(axis=1)) - {SPOT}, 0)
    count, total, squares = count + len(payoffs), total + payoffs.sum(), squares + payoffs @ payoffs
    mean = total / count
    half_width = 1.96 * np.sqrt((squares / count - mean**2) / count)
    if half_width <= float(sys.argv[1]) * mean:
        break
print(json.dumps([mean, half_width]))
"""


def truth() -> float:
    """The geometric mean is lognormal, so Black's formula holds."""
    deviation = VOLATILITY * math.sqrt(CORRELATION + (1 - CORRELATION) / DIM)
    centre, cdf = RATE - VOLATILITY**2 / 2, NormalDist().cdf
    forward = math.exp(centre + deviation**2 / 2)
    return SPOT * math.exp(-RATE) * (forward * cdf(centre / deviation + deviation) - cdf(centre / deviation))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rtols", nargs="*", type=float, default=[1e-3, 3e-4], metavar="RTOL")
    for rtol in parser.parse_args().rtols:
        for name, code in (("backtilt", OURS), ("NumPy", PLAIN)):
            seconds, _, output = measure(["-c", code, str(rtol)])
            value, half_width = json.loads(output)
            errors = f"error {abs(value / truth() - 1):.1e}  half-width {half_width / truth():.1e}"
            print(f"rtol {rtol:<7g} {name:<9} {seconds:6.1f} s  {errors}", flush=True)


if __name__ == "__main__":
    main()
