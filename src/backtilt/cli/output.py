"""What every command prints in the same way: JSON, messages and refusals."""

import json
import math
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import typer

from backtilt.cli.process import BAD_INPUT
from backtilt.errors import InputError

_MARGIN = 12


def strict_json(value: Any) -> str:
    """JSON has no infinity and no NaN: they become "inf" or "-inf", and null."""
    return json.dumps(_finite(value), allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def printable(line: str) -> str:
    """A line may quote a file, whose control characters must not reach a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def labelled(rows: Iterable[tuple[str, str]]) -> str:
    """Texts beside their labels."""
    return "\n".join(f"{label:<{_MARGIN}}{textwrap.indent(text, ' ' * _MARGIN).lstrip()}" for label, text in rows)


def paragraph(text: str) -> str:
    return textwrap.fill(text, 88, break_on_hyphens=False)


@contextmanager
def refusing_bad_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        tell(f"Error: {error}")
        raise typer.Exit(BAD_INPUT) from None
