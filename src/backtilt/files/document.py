"""A problem file's tables and keys, checked, with settings applied and data files loaded."""

import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from backtilt.errors import InputError, suggest
from backtilt.files.arrays import read_array, real_array
from backtilt.files.catalogue import examples
from backtilt.files.text import read_text
from backtilt.formula import Entry, Source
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
    hint = suggest(source, [*known, *sorted(path.name for path in Path().glob("*.toml"))])
    raise InputError("", f"is neither a file nor a built-in example. {hint}")


def read_document(path: Path, settings: Mapping[str, Any]) -> Document:
    data = _parse(path)
    _check_top(data)
    kind = _check_process(data["process"])
    _check_keys("equation", data["equation"], _EQUATION)
    parameters = data.get("parameters", {})
    for name in _SIZES:
        if name in parameters:
            raise InputError(f"[parameters] {name}", "belongs at the top of the file, before any table.")
    for name in settings:
        if name not in (*_SIZES, *parameters):
            hint = suggest(name, [*parameters, *_SIZES])
            raise InputError(name, f"cannot be set: only dim, horizon and [parameters] can. {hint}")

    def entry(key: str, name: str, value: Any, settable: bool) -> Entry:
        if settable and name in settings:  # a file named by the caller is where the caller is
            return Entry(key, _source(key, settings[name], Path()))
        return Entry(key, _source(key, value, path.parent))

    del data["process"]["kind"]
    dim = _dim(settings.get("dim", data["dim"]))
    tables = {
        table: {
            name: entry(f"[{table}] {name}", name, value, settable=table == "parameters")
            for name, value in data.get(table, {}).items()
        }
        for table in _TABLES
    }
    return Document(dim, entry("horizon", "horizon", data["horizon"], settable=True), kind, **tables)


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
        if name not in data:
            raise InputError(
                name, f"is missing. Add a line such as {name} = {example} before the first table."
            )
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
            raise InputError(
                f"[process] {key}", f'does not go with kind = "{kind}". Remove it, or use {others}.'
            )
    for key in ("x0", "volatility", "reversion"):
        if key in KINDS[kind] and key not in process:
            raise InputError(f"[process] {key}", f"is missing. Add a line such as {key} = 1.0.")
    return kind


def _check_keys(table: str | None, data: dict[str, Any], known: Collection[str]) -> None:
    for name, value in data.items():
        if name in known:
            continue
        if name in HOMES:
            problem = f"belongs under [{HOMES[name]}]."
        elif name in _SIZES:
            problem = "belongs at the top of the file, before any table."
        else:
            problem = f"is unknown. {suggest(name, known)}"
        raise InputError(
            f"[{table}] {name}" if table else f"[{name}]" if isinstance(value, dict) else name, problem
        )


def _dim(value: Any) -> int:
    dim = whole("dim", int(value) if isinstance(value, float) and value.is_integer() else value)
    if dim > MAX_DIM:
        raise InputError("dim", f"is too large. The limit, set by memory, is {MAX_DIM:,}.")
    return dim


def _source(key: str, value: Any, folder: Path, depth: int = 0) -> Source:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, list | tuple):
        if depth == 2:
            raise InputError(key, "has lists three deep. A value is a number, a vector or a matrix.")
        return [_source(key, item, folder, depth + 1) for item in value]
    if isinstance(value, dict):
        return _file(key, value, folder)
    if hasattr(value, "__array__"):
        return real_array(key, np.asarray(value))
    raise InputError(key, f"must be a number, a formula in quotes, a list or {{file = ...}}, got {value}.")


def _file(key: str, value: dict[str, Any], folder: Path) -> np.ndarray:
    options = ("file", "decimal")
    for name in value:
        if name not in options:
            raise InputError(key, f"has the unknown key {name!r}. {suggest(str(name), options)}")
    name, decimal = value.get("file"), value.get("decimal")
    if not isinstance(name, str | os.PathLike) or "\0" in str(name):
        raise InputError(key, 'must name its file, as in {file = "cov.csv"}.')
    if decimal not in (None, ".", ","):
        raise InputError(key, f'decimal must be "." or ",", got {decimal!r}.')
    try:
        return read_array(folder / name, decimal)
    except InputError as error:
        raise InputError(key, f"{error.key} {error.problem}") from None
