"""`backtilt solve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import backtilt as bt
from backtilt.cli import options
from backtilt.cli.output import refusing_bad_input, strict_json, tell
from backtilt.cli.process import INTERRUPTED, UNRELIABLE, interruptible
from backtilt.cli.progress import progress_bar
from backtilt.errors import InputError

if TYPE_CHECKING:
    from backtilt.pde.queries import Problem


def solve(
    source: options.ProblemFile,
    settings: options.Settings = None,
    method: Annotated[str, Option(metavar="NAME", help=f"auto, {options.METHODS}.")] = "auto",
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    time_limit: options.TimeLimit = 180.0,
    seed: options.Seed = 0,
    distribute: options.Distribute = None,
    as_json: options.Json = False,
    save: Annotated[Path | None, Option(metavar="FILE", help="Keep the solution, to evaluate or go on from.")] = None,
    resume: Annotated[Path | None, Option(metavar="FILE", help="Go on from a saved solution of this problem.")] = None,
    steps: Annotated[int | None, Option(metavar="N", help="deep-classic: time steps.")] = None,
    widths: Annotated[str | None, Option(metavar="N,N", help="deep-classic: hidden layers' widths.")] = None,
    iterations: Annotated[int | None, Option(metavar="N", help="deep-classic: training steps.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="R", help="deep-classic: learning rate.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="deep-classic: paths a training step.")] = None,
    optimizer: Annotated[str | None, Option(metavar="NAME", help="deep-classic: adam or sgd.")] = None,
    initial_range: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="deep-classic: where u0 starts.")
    ] = None,
) -> None:
    """Estimate u and its gradient at x0, with 95% intervals; and all over the file's [region], if it has one.

    The exit code is 0, or 2 for bad input, or 3 if the estimate is unreliable.
    """
    from backtilt import archive
    from backtilt.files.naming import naming

    run: dict[str, Any] = {"rtol": rtol, "atol": atol, "time_limit": time_limit, "seed": seed}
    classic = {
        "steps": steps,
        "widths": widths,
        "iterations": iterations,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "optimizer": optimizer,
        "initial_range": initial_range,
    }
    with refusing_bad_input():
        if save:
            archive.require_room(save)
        problem = read(source, settings)
        earlier = resume and bt.load(resume, problem)
        with naming(source), options.as_flags("method", *run, *classic):
            solution, interrupted = _run(problem, _method(method, classic), run | {"resume": earlier})
    if interrupted:
        tell("Interrupted. This is what was known by then.")
    if as_json:
        print(strict_json(solution.to_dict() | {"interrupted": interrupted}))
    else:
        from backtilt.cli.summary import summarise

        print(summarise(solution, interrupted))
    if save:
        _save(solution, save)
    if solution.estimate.status == "unreliable":
        raise typer.Exit(UNRELIABLE)


def _save(solution: "bt.Solution", path: Path) -> None:
    """The answer is out already, as a network may still have to be trained."""
    sys.stdout.flush()
    try:
        with refusing_bad_input(), progress_bar(solution.settings.time_limit) as progress, interruptible():
            solution.save(path, progress=progress)
    except KeyboardInterrupt:
        tell(f"Interrupted. {path} holds the estimate, but no network yet.")
        raise typer.Exit(INTERRUPTED) from None
    empty = solution.estimate.status == "unreliable"
    tell(f"Saved to {path}." + " It has nothing to evaluate yet; --resume goes on from it." * empty)


def read(source: str, settings: list[str] | None) -> "Problem":
    from backtilt.files.document import open_problem
    from backtilt.files.naming import naming

    with naming(source):
        changes = options.changes(settings)
        path, data = open_problem(source)
        from backtilt.files.problems import build_problem  # it imports JAX, which a file that is refused does not need

        return build_problem(path, data, changes)[0]


def _run(problem: "Problem", method: Any, run: dict[str, Any]) -> tuple["bt.Solution", bool]:
    """The solution, and whether Ctrl-C cut it short."""
    solver = bt.solve  # imported here, while Ctrl-C still ends the process outright
    try:
        with progress_bar(run["time_limit"]) as progress, interruptible():
            return solver(problem, method, progress=progress, **run), False
    except bt.Interrupted as stop:
        return stop.solution, True
    except KeyboardInterrupt:
        tell("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None


def _method(name: str, classic: dict[str, Any]) -> Any:
    given = {key: value for key, value in classic.items() if value is not None}
    if not given:
        return name
    if name != "deep-classic":
        raise InputError(next(iter(given)), "is a setting of deep-classic. Add --method deep-classic, or remove it.")
    if "widths" in given:
        try:
            given["widths"] = tuple(int(width) for width in given["widths"].split(","))
        except ValueError:
            raise InputError("widths", f"takes whole numbers, as in 110,110, got {given['widths']!r}.") from None
    return bt.DeepClassic(**given)
