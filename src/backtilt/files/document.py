"""A problem file's tables and keys, checked, with settings applied and data files loaded."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from backtilt.errors import InputError, suggest
from backtilt.files.catalogue import examples
from backtilt.files.text import read_text
from backtilt.files.values import Values
from backtilt.formula import Entry
from backtilt.models.arguments import whole
from backtilt.models.diffusions import MAX_DIM

MEGABYTES = 8

_COMMON = ("kind", "x0", "volatility", "correlation")
KINDS = {
    "brownian": (*_COMMON, "drift"),
    "geometric": (*_COMMON, "drift"),
    "ornstein-uhlenbeck": (*_COMMON, "reversion", "level"),
    "diffusion": (*_COMMON, "drift"),
}
_SIZES = ("dim", "horizon")
_TABLES = ("parameters", "definitions", "process", "equation")
_EQUATION = ("terminal", "initial", "driver", "discount")
#: The table of each key that has one.
HOMES = {key: "process" for keys in KINDS.values() for key in keys} | dict.fromkeys(_EQUATION, "equation")
_AT_THE_TOP = "belongs at the top of the file, before any table."
_UNSUPPORTED = {
    "region": "Problems are solved at one point, x0. Remove the table.",
    "domain": "Problems are posed on the whole space, with no boundary.",
    "hamilton-jacobi": "A problem needs noise: give a [process] and an [equation].",
}


@dataclass(frozen=True)
class Document:
    dim: int
    horizon: Entry
    kind: str
    parameters: dict[str, Entry]
    definitions: dict[str, Entry]
    process: dict[str, Entry]
    equation: dict[str, Entry]


def find(source: str) -> Path:
    """The file of that name or, failing that, the example."""
    known = examples()
    if source in known and not os.path.isfile(source):
        return known[source]
    if os.path.exists(source):
        return Path(source)
    hint = suggest(source, [*known, *map(str, sorted(Path().glob("*.toml")))])
    raise InputError("", f"is neither a file nor a built-in example. {hint}")


def read_document(path: Path, settings: Mapping[str, Any]) -> Document:
    data = _parse(path)
    _check_top(data)
    kind = _check_process(data["process"])
    _check_keys("equation", data["equation"], _EQUATION)
    parameters = data.get("parameters", {})
    for name in settings:
        if name not in (*_SIZES, *parameters):
            hint = suggest(name, [*parameters, *_SIZES])
            raise InputError(name, f"cannot be set: only dim, horizon and [parameters] can. {hint}")

    dim, values = _dim(settings.get("dim", data["dim"])), Values()

    def entry(key: str, value: Any, name: str | None) -> Entry:
        if name is not None and name in settings:  # a file that the caller names is where the caller is
            return values.entry(key, settings[name], Path())
        return values.entry(key, value, path.parent)

    del data["process"]["kind"]
    tables = {
        table: {
            name: entry(f"[{table}] {name}", value, name if table == "parameters" else None)
            for name, value in data.get(table, {}).items()
        }
        for table in _TABLES
    }
    return Document(dim, entry("horizon", data["horizon"], "horizon"), kind, **tables)


def _parse(path: Path) -> dict[str, Any]:
    text = read_text("", path, MEGABYTES)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            "",
            f'is not valid TOML: {error}. Write key = 1.5 for a number, and key = "sqrt(2)" for a formula.',
        ) from None


def _check_top(data: dict[str, Any]) -> None:
    for name, value in data.items():
        if name in _UNSUPPORTED:
            raise InputError(f"[{name}]", f"is not supported. {_UNSUPPORTED[name]}")
        if name in _TABLES and not isinstance(value, dict):
            raise InputError(name, f"must be a table, under one line that reads [{name}].")
    _check_keys(None, data, (*_SIZES, *_TABLES))
    for name, example in {"dim": 100, "horizon": 1.0}.items():
        if name in data.get("parameters", ()):
            raise InputError(f"[parameters] {name}", _AT_THE_TOP)
        if name not in data:
            raise InputError(name, f"is missing. Add a line such as {name} = {example} before the first table.")
    for name in ("process", "equation"):
        if name not in data:
            raise InputError(f"[{name}]", "is missing. `backtilt examples hjb` prints a file to start from.")


def _check_process(process: dict[str, Any]) -> str:
    _check_keys("process", process, [key for key, home in HOMES.items() if home == "process"])
    kind = process.get("kind")
    if not isinstance(kind, str) or kind not in KINDS:
        problem = "is missing" if kind is None else f"{kind!r} is not a kind of process"
        raise InputError("[process] kind", f"{problem}. {suggest(str(kind or ''), KINDS)}")
    for key in process:
        if key not in KINDS[kind]:
            others = " or ".join(f'"{other}"' for other, keys in KINDS.items() if key in keys)
            raise InputError(f"[process] {key}", f'does not go with kind = "{kind}". Remove it, or use {others}.')
    for key in ("x0", "volatility", "reversion"):
        if key in KINDS[kind] and key not in process:
            raise InputError(f"[process] {key}", f"is missing. Add a line such as {key} = 1.0.")
    return kind


def _check_keys(table: str | None, data: dict[str, Any], known: Collection[str]) -> None:
    for name, value in data.items():
        if name in known:
            continue
        if table:
            key = f"[{table}] {name}"
        else:
            key = f"[{name}]" if isinstance(value, dict) else f"{name} (before the first table)"
        if name in HOMES:
            raise InputError(key, f"belongs under [{HOMES[name]}].")
        raise InputError(key, _AT_THE_TOP if name in _SIZES else f"is unknown. {suggest(name, known)}")


def _dim(value: Any) -> int:
    dim = whole("dim", int(value) if isinstance(value, float) and value.is_integer() else value)
    if dim > MAX_DIM:
        raise InputError("dim", f"is too large. The limit, set by memory, is {MAX_DIM:,}.")
    return dim
