"""python -m benchmarks.path_bounds [NAMES] [--seeds N]

The exit code is 1 if a case crashes, if an infinite truth gets a finite number or a finite one gets infinity, or if
there are more misses, or a wider one, than 95% intervals would plausibly give.
"""

import argparse
import math
import sys
import time
import traceback
from dataclasses import dataclass

import jax
from scipy.stats import binom

from backtilt.estimate import Estimate
from benchmarks.path_bounds.cases import CASES

#: The truths' own relative and absolute errors are below these.
_RELATIVE, _ABSOLUTE = 2e-5, 1e-13
_WIDEST_MISS = 2.5


@dataclass(frozen=True)
class Result:
    name: str
    truth: float
    found: Estimate

    @property
    def error(self) -> float:
        """In half-widths, toward the truth: an interval need not be symmetric. Past ±1 is a miss."""
        found = self.found
        if math.isinf(self.truth) or math.isinf(found.value):
            return 0.0 if found.value == self.truth else math.inf
        width = found.value - found.low if found.value > self.truth else found.high - found.value
        return (found.value - self.truth) / (width + _RELATIVE * abs(self.truth) + _ABSOLUTE)

    def line(self, seconds: float) -> str:
        found, start = self.found, f"{self.name:<38} {self.truth:>12.6g}"
        end = f"{found.status:<10} {getattr(found, 'method', None) or '-':<11} {seconds:5.1f}"
        if found.status == "unreliable":
            return f"{start} {'-':>12} {'-':>9} {'-':>7} {end}  {found.reason}"
        width = found.half_width if math.isfinite(found.value) else 0.0
        mark = "  MISS" if abs(self.error) > 1 else ""
        return f"{start} {found.value:>12.6g} {width:>9.2g} {self.error:>7.2f} {end}{mark}"


def _summarise(results: list[Result], crashes: int) -> bool:
    given = [each for each in results if each.found.status != "unreliable"]
    wrong = [each.name for each in given if each.error == math.inf]
    intervals = [each for each in given if math.isfinite(each.truth) and each.error < math.inf]
    infinite = [each for each in results if math.isinf(each.truth)]
    misses = sum(abs(each.error) > 1 for each in intervals)
    worst = max(intervals, key=lambda each: abs(each.error), default=None)
    print(f"\n{len(results)} estimates: {len(intervals)} intervals given, {len(intervals) - misses} held")
    if worst:
        print(f"worst error: {abs(worst.error):.2f} half-widths ({worst.name})")
    limits = sum(each.found.status == "limit" for each in given)
    print(f"unreliable: {len(results) - len(given)}, limit: {limits}, crashes: {crashes}")
    print(f"infinite truths: {len(infinite)}, found {sum(each.found.value == each.truth for each in infinite)}")
    print(f"finite for infinite, or the reverse: {', '.join(wrong) or 'none'}")
    implausible = binom.sf(misses - 1, len(intervals), 0.05) < 0.01 or (worst and abs(worst.error) > _WIDEST_MISS)
    return not (wrong or crashes or implausible)


def main() -> int:
    parser = argparse.ArgumentParser(description="Check model-risk bounds of diffusions against independent truths.")
    parser.add_argument("names", nargs="*", metavar="NAMES", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--time-limit", type=float, default=30.0)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    print(f"{'':<38} {'truth':>12} {'value':>12} {'±':>9} {'error/±':>7} {'status':<10} {'method':<11} call's seconds")
    results, crashes = [], 0
    for name in options.names or CASES:
        ask = CASES[name]()
        for seed in range(options.seeds):
            label, started = name if options.seeds == 1 else f"{name}/{seed}", time.perf_counter()
            try:
                rows = ask(seed=seed, time_limit=options.time_limit)
            except Exception:
                crashes += 1
                print(f"{label} CRASHED\n{traceback.format_exc()}", flush=True)
                continue
            seconds = time.perf_counter() - started  # with the search for the truths, a second or so
            for part, truth, found in rows:
                results.append(Result(f"{label} {part}", truth, found))
                print(results[-1].line(seconds), flush=True)
        jax.clear_caches()
    return 0 if _summarise(results, crashes) else 1


if __name__ == "__main__":
    sys.exit(main())
