"""Solving a row of problems that are alike."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from backtilt.errors import InputError
from backtilt.pde.findings import Neighbour
from backtilt.pde.methods import Settings, choose, conduct
from backtilt.pde.programs import sharing
from backtilt.pde.queries import Problem
from backtilt.pde.run import Progress
from backtilt.pde.solution import Interrupted, Solution
from backtilt.pde.study import Method
from backtilt.pde.team import Team

_TURNS = 2**16  # between two problems' random streams, which leaves room for each to be resumed


def sweep(
    problems: Iterable[Problem] | Callable[[Any], Problem],
    values: Iterable[Any] | None = None,
    *,
    method: str | Method = "auto",
    rtol: float | None = None,
    atol: float | None = None,
    time_limit: float = 180.0,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> list[Solution]:
    """Solve problems in turn. Those that differ only in their numbers share their compiled code, and a network starts
    from the one before it where that helps. Each estimate has paths of its own.

    Args:
        problems: the problems; or a function that makes one from each of the `values`.
        values: what the function is given, best in order.

    The other arguments are those of `solve`, and apply to each problem.

    Raises:
        InputError: as `solve` does. Every problem is made before the first is solved.
        Interrupted: on Ctrl-C. Its `finished` holds the solutions before the one that was cut short.
    """
    posed, chosen, earlier = _posed(problems, values), choose(method), None
    solutions: list[Solution] = []
    with sharing():
        for index, problem in enumerate(posed):
            settings = Settings(rtol, atol, time_limit, seed, index * _TURNS)
            team = Team.convene(problem, method=chosen, tolerance=settings.tolerance, seed=seed, place=index)
            found = conduct(problem, chosen, settings, progress, earlier, team)
            if isinstance(found._training, Neighbour):  # no network was trained for this one
                found = replace(found, _training=None)
            elif found._training and found.estimate.status != "unreliable":
                earlier = replace(found, method="", history=(), _training=Neighbour(**vars(found._training)))
            solution = Solution(**vars(found), problem=problem, settings=settings)
            if solution.interrupted:
                raise Interrupted(solution, solutions) from None
            solutions.append(solution)
    return solutions


def _posed(problems: Iterable[Problem] | Callable[[Any], Problem], values: Iterable[Any] | None) -> list[Problem]:
    if callable(problems):
        if not isinstance(values, Iterable):
            raise InputError("values", f"must be a list of what to make the problems from, got {values!r}.")
        problems = map(problems, values)
    elif not isinstance(problems, Iterable) or isinstance(problems, str):
        raise InputError("problems", f"must be a list of problems, or a function that makes one, got {problems!r}.")
    elif values is not None:
        raise InputError("values", 'go with a function that makes a problem. To name a method, write method="...".')
    for index, problem in enumerate(posed := list(problems)):
        if not isinstance(problem, Problem):
            raise InputError("problems", f"must each be a backtilt.PDE, but number {index} is {problem!r}.")
    return posed
