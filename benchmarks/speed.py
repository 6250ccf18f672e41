"""Cold-start time and peak memory, each run in a new process: python -m benchmarks.speed [--sizes] [--repeats N]."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time

from backtilt.estimate import plus_minus

PAPER = [("hjb", 100, 1e-4), ("allen-cahn", 100, 1e-4), ("default-risk", 100, 3e-4)]
SIZES = [
    ("hjb", 1, 1e-3),
    ("hjb", 1000, 1e-4),
    ("allen-cahn", 1000, 1e-4),
    ("basket-option", 5, 1e-3),
    ("basket-option", 500, 1e-3),
    ("control", 2, 1e-3),
    ("control", 200, 1e-3),
]
PYTHON = """
import json, backtilt as bt
solution = bt.solve(bt.read_problem({!r}, dim={}), {!r}, rtol={}, seed={})
print(json.dumps(solution.to_dict()))
"""


def measure(arguments: list[str]) -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and standard output of a new Python process with no compile cache."""
    environment = os.environ | {"BACKTILT_CACHE": "off"}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", action="store_true", help="the examples in small and large dimensions")
    parser.add_argument("--python", action="store_true", help="through the Python API, not the command line")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--repeats", type=int, default=3, help="seeds to take the median time over")
    options = parser.parse_args()
    print(f"--help: {statistics.median(measure(['-m', 'backtilt', '--help'])[0] for _ in range(5)):.2f} s")
    for name, dim, rtol in SIZES if options.sizes else PAPER:
        runs = []
        for seed in range(options.repeats):
            flags = f"--set dim={dim} --method {options.method} --rtol {rtol} --seed {seed} --json"
            script = ["-c", PYTHON.format(name, dim, options.method, rtol, seed)]
            runs.append(measure(script if options.python else f"-m backtilt solve {name} {flags}".split()))
        seconds, megabytes, outputs = zip(*runs, strict=True)
        answer = json.loads(outputs[0])
        value = answer["reason"] or plus_minus(answer["value"], answer["high"] - answer["value"])
        print(
            f"{name:<14} d = {dim:<5} rtol {rtol:<7g} {statistics.median(seconds):5.1f} s {max(megabytes):5.0f} MB"
            f"  {value} ({answer['status']}, {answer['method']})",
            flush=True,
        )


if __name__ == "__main__":
    main()
