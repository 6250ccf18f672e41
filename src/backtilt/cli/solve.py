"""`backtilt solve`."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer import Option

import backtilt as bt
from backtilt.cli.output import refusing_bad_input, strict_json, tell
from backtilt.cli.process import INTERRUPTED, UNRELIABLE, interruptible
from backtilt.cli.progress import progress_bar
from backtilt.errors import InputError


def solve(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE|EXAMPLE", help="A problem file, or a name from `backtilt examples`."),
    ],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Change dim, horizon or a parameter. Can be repeated."),
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="auto, deep or deep-classic.")] = "auto",
    rtol: Annotated[float | None, Option(metavar="R", help="Relative half-width to reach.  [default: 0.001]")] = None,
    atol: Annotated[float | None, Option(metavar="A", help="Absolute half-width that is enough.")] = None,
    time_limit: Annotated[float, Option(metavar="SECONDS", help="Stop then, with a wider interval.")] = 180.0,
    seed: Annotated[int, Option(metavar="N", help="One seed gives one answer.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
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
    """Estimate u and its gradient at x0, with 95% intervals.

    The exit code is 0, or 2 for bad input, or 3 if the estimate is unreliable.
    """
    from backtilt.cli.summary import summarise
    from backtilt.files.problems import naming, read_problem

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
        with naming(source):
            changes = dict(map(_setting, settings or ()))
        problem = read_problem(source, **changes)
        with naming(source), _as_flags("method", *run, *classic):
            solution, interrupted = _run(problem, _method(method, classic), run)
    if interrupted:
        tell("Interrupted. This is what was known by then.")
    if as_json:
        print(strict_json(solution.to_dict() | {"interrupted": interrupted}))
    else:
        print(summarise(solution, interrupted))
    if solution.estimate.status == "unreliable":
        raise typer.Exit(UNRELIABLE)


def _run(problem: "bt.PDE", method: Any, options: dict[str, Any]) -> tuple["bt.Solution", bool]:
    """The solution, and whether Ctrl-C cut it short."""
    solver = bt.solve  # imported here, while Ctrl-C still ends the process outright
    try:
        with progress_bar(options["time_limit"]) as progress, interruptible():
            return solver(problem, method, progress=progress, **options), False
    except bt.Interrupted as stop:
        return stop.solution, True
    except KeyboardInterrupt:
        tell("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None


def _setting(text: str) -> tuple[str, Any]:
    """A value is written as in a file, except that a formula needs no quotes."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError("--set", f"takes NAME=VALUE, as in --set dim=10, got {text!r}.")
    try:
        (parsed,) = tomllib.loads(f"value = {value}").values()
    except (ValueError, RecursionError):
        return name, value
    return name, parsed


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


@contextmanager
def _as_flags(*keys: str) -> Iterator[None]:
    """Name these arguments in errors as the user typed them."""
    try:
        yield
    except InputError as error:
        if error.key not in keys:
            raise
        raise InputError(f"--{error.key.replace('_', '-')}", error.problem) from None
