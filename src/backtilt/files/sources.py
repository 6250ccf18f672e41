"""What every TOML file needs: finding and parsing it, applying settings and loading its data files."""

import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from backtilt.errors import InputError, suggest
from backtilt.files.arrays import SPARSE
from backtilt.files.catalogue import examples
from backtilt.files.tables import SUFFIXES
from backtilt.files.text import read_text
from backtilt.files.values import Values
from backtilt.formula import Entry
from backtilt.models.arguments import whole

MEGABYTES = 8
#: The tables that describe a model with no equation.
MODELS = ("distribution", "chain", "lattice")


def is_table(source: str) -> bool:
    return Path(source).suffix.lower() in SUFFIXES


def find(source: str) -> Path:
    """The file of that name or, failing that, the example."""
    known = examples()
    if source in known and not os.path.isfile(source):
        return known[source]
    if os.path.exists(source):
        return Path(source)
    hint = suggest(source, [*known, *map(str, sorted(Path().glob("*.toml")))])
    raise InputError("", f"is neither a file nor a built-in example. {hint}")


def read_toml(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in SPARSE:
        raise InputError(
            "", f'is a matrix. Name it in a file with a [chain], as transition = {{file = "{path.name}"}}.'
        )
    text = read_text(path, MEGABYTES)
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() not in ("", ".toml"):
            raise InputError("", f"is not TOML, nor a table that ends in one of {', '.join(SUFFIXES)}.") from None
        raise InputError(
            "",
            f'is not valid TOML: {error}. Write key = 1.5 for a number, and key = "sqrt(2)" for a formula.',
        ) from None
    return data


def require_tables(data: Mapping[str, Any], names: Sequence[str]) -> None:
    for name in names:
        if not isinstance(data.get(name, {}), dict):
            raise InputError(name, f"must be a table, under one line that reads [{name}].")


def require_beside(data: Mapping[str, Any], model: str, *sizes: str) -> None:
    """A model's table allows only parameters, definitions and these sizes in its file."""
    tables = (model, "parameters", "definitions")
    require_tables(data, tables)
    for key, value in data.items():
        if key not in (*tables, *sizes):
            advice = suggest(key, (*tables, *sizes))
            if key in MODELS:
                advice = "Give each model a file of its own."
            elif not isinstance(value, dict):
                advice = f"Move it under [{model}] or [parameters], or remove it."
            raise InputError(key, f"does not go beside [{model}]. {advice}")


class Contents:
    """A file's values as entries for formulas, with settings in place of its parameters and of `sizes`.

    `called` is what a message calls the sizes, in place of a list of them.
    """

    def __init__(
        self, path: Path, data: Mapping[str, Any], settings: Mapping[str, Any], sizes: Collection[str], called: str = ""
    ) -> None:
        self._folder, self._data, self._settings, self._values = path.parent, data, settings, Values()
        known = [*data.get("parameters", {}), *sizes]
        for name in settings:
            if name not in known:
                only = f"only {called or ', '.join(sizes)} and [parameters] can"
                raise InputError(name, f"cannot be set: {only}. {suggest(name, known)}")

    def dim(self, limit: int) -> int:
        value = self._settings["dim"] if "dim" in self._settings else self._data["dim"]
        dim = whole("dim", int(value) if isinstance(value, float) and value.is_integer() else value)
        if dim > limit:
            raise InputError("dim", f"is too large. The limit, set by memory, is {limit:,}.")
        return dim

    def size(self, name: str) -> Entry:
        return self._entry(name, self._data[name], name)

    def table(self, table: str) -> dict[str, Entry]:
        return {
            name: self._entry(f"[{table}] {name}", value, name if table == "parameters" else None)
            for name, value in self._data.get(table, {}).items()
        }

    def entry(self, key: str, value: Any, is_setting: bool, *, sparse: bool = False) -> Entry:
        """A file that a setting names is where the caller is."""
        return self._values.entry(key, value, Path() if is_setting else self._folder, sparse=sparse)

    def _entry(self, key: str, value: Any, setting: str | None) -> Entry:
        if setting is not None and setting in self._settings:
            return self.entry(key, self._settings[setting], True)
        return self.entry(key, value, False)
