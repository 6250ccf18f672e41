"""The verb."""

from collections.abc import Callable
from functools import cache

from backtilt.errors import InputError, suggest
from backtilt.estimate import Estimate
from backtilt.models.arguments import asked_tolerance, number, whole
from backtilt.pde.auto import Auto
from backtilt.pde.classic import DeepClassic
from backtilt.pde.deep import Deep
from backtilt.pde.grid import Grid
from backtilt.pde.hamilton_jacobi import HamiltonJacobi
from backtilt.pde.hopf import Hopf
from backtilt.pde.monte_carlo import MonteCarlo
from backtilt.pde.nested import Branching, Picard
from backtilt.pde.run import Progress, Run, Unfit, Unsolvable
from backtilt.pde.solution import Interrupted, Problem, Solution, Surface
from backtilt.pde.study import Method, Study

METHODS: dict[str, Callable[[], Method | Hopf]] = {
    "auto": Auto,
    "monte-carlo": MonteCarlo,
    "grid": Grid,
    "picard": Picard,
    "branching": Branching,
    "hopf": Hopf,
    "deep": Deep,
    "deep-classic": DeepClassic,
}


def solve(
    problem: Problem,
    method: str | Method = "auto",
    *,
    rtol: float | None = None,
    atol: float | None = None,
    time_limit: float = 180.0,
    seed: int = 0,
    progress: Callable[[Progress], None] | None = None,
) -> Solution:
    """Solve a PDE at its process's starting point, with a 95% interval.

    Args:
        problem: what to solve.
        method: "auto", "monte-carlo", "grid", "picard", "branching", "hopf", "deep" or "deep-classic"; or a
            `Deep` or a `DeepClassic`.
        rtol: with `atol`, the run ends once the half-width is at most max(atol, rtol·|value|). Default 1e-3.
        atol: default 0. With neither tolerance given, a near-cancellation gets one from the size of its parts.
        time_limit: seconds, after which the run ends with the interval that it has. A short limit is
            overrun for a first, rough estimate.
        seed: fixes the answer, unless the time limit shapes the run.
        progress: called about ten times a second, from the calling thread.

    Raises:
        InputError: for a problem or an argument that cannot be used, or a method that does not fit the problem.
        Interrupted: on Ctrl-C, with what was known.
    """
    if not isinstance(problem, Problem):
        raise InputError("problem", f"must be a backtilt.PDE, got {problem!r}. For a file, call read_problem.")
    chosen = choose(method)
    run = Run(asked_tolerance(rtol, atol), number("time_limit", time_limit), whole("seed", seed, 0))
    if isinstance(chosen, Auto) and isinstance(problem, HamiltonJacobi):
        chosen, run.choice = Hopf(), "only hopf solves a first-order Hamilton-Jacobi equation."
    run.method = chosen.name
    learned = cache(lambda: solve(problem, "deep", rtol=rtol, atol=atol, time_limit=time_limit, seed=seed))

    def work() -> None:
        try:
            if isinstance(chosen, Hopf):
                if not isinstance(problem, HamiltonJacobi):
                    raise Unfit(chosen.name, "solves first-order Hamilton-Jacobi equations, which have no noise")
                chosen.solve(problem, run)
            elif isinstance(problem, HamiltonJacobi):
                raise Unfit(chosen.name, "needs noise, which a first-order Hamilton-Jacobi equation lacks")
            else:
                chosen.solve(Study(problem, run))
        except Unsolvable as error:
            run.estimate = Estimate.unreliable(str(error))

    def solution(earlier: tuple[Estimate, str] | None = None) -> Solution:
        estimate = run.estimate or Estimate.unreliable("the run was stopped before its first estimate.")
        name, choice = run.method, run.choice
        if earlier and earlier[0].half_width < estimate.half_width:
            (estimate, name), choice = earlier, None
        found = run.gradient, tuple(run.history), run.trained_value
        later: Surface = lambda *query: learned()._read(*query)
        lacks_network = estimate.status != "unreliable" and not isinstance(chosen, Hopf)
        surface = run.surface or (later if lacks_network else None)
        return Solution(estimate, name, run.seconds, *found, problem, surface, choice)

    try:
        run.supervise(work, progress)
        return solution()
    except KeyboardInterrupt:
        raise Interrupted(solution(run.earlier)) from None
    finally:
        run.stop()


def choose(method: str | Method) -> Method | Hopf:
    if isinstance(method, Deep | DeepClassic):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise InputError("method", f"there is no method {method!r}. {suggest(str(method), METHODS)}")
    return METHODS[method]()
