"""Checks the solver's 95% intervals on problems with known answers. Exits with 1 if a criterion fails."""

import argparse
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import jax

from backtilt.pde.run import Unfit
from benchmarks.calibration import report
from benchmarks.calibration.case import Case
from benchmarks.calibration.catalogue import EVERY, FAMILIES, SETS
from benchmarks.calibration.judge import judge
from benchmarks.calibration.runs import SETTINGS, Run, append, load, run


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"problems, or families within the set: {', '.join(FAMILIES)}")
    add("--set", choices=SETS, help="development by default; all with --summarise")
    add("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    add("--method", default="deep", help="deep by default; problems that it does not fit are left out")
    add("--seed-offset", type=int, default=0, help="each offset gives every run a new seed")
    add("--output", type=Path, metavar="FILE", help="append each run to this file as a JSON line")
    add(
        "--summarise",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="judge the runs in such files; solve nothing",
    )
    add("--list", action="store_true", help="print the problems and their true values; solve nothing")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in EVERY and name not in FAMILIES]:
        parser.error(f"no problem or family is called {', '.join(unknown)}; --list prints them")
    if missing := [str(path) for path in options.summarise or () if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    return options


def _cases(options: argparse.Namespace) -> list[Case]:
    pool, names = SETS[options.set or ("all" if options.summarise else "development")], options.names
    if not names:
        return pool
    return [case for case in EVERY.values() if case.name in names or (case in pool and case.family in names)]


def _fresh_runs(cases: list[Case], options: argparse.Namespace) -> Iterator[Run]:
    for case, setting in product(cases, options.settings):
        try:
            result = run(case, setting, options.seed_offset, options.method)
        except Unfit:
            continue
        if options.output:
            append(options.output, result)
        # Every run then pays for its own compilation, as a user's does, and memory does not pile up.
        jax.clear_caches()
        yield result


def _saved_runs(cases: list[Case], options: argparse.Namespace) -> Iterator[Run]:
    wanted = set(product([case.name for case in cases], options.settings))
    return (run for path in options.summarise for run in load(path) if (run.name, run.setting) in wanted)


def main(arguments: list[str] | None = None) -> int:
    options = _parse(arguments)
    cases = _cases(options)
    if options.list:
        for case in cases:
            print(report.case_line(case), flush=True)
        return 0
    print(report.HEADER, flush=True)
    runs = []
    for result in (_saved_runs if options.summarise else _fresh_runs)(cases, options):
        print(report.run_line(result), flush=True)
        runs.append(result)
    criteria = judge(runs)
    print("", *map(report.criterion_line, criteria), sep="\n")
    return 0 if all(criterion.passed for criterion in criteria) else 1


if __name__ == "__main__":
    sys.exit(main())
