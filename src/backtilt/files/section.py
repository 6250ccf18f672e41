"""The `[chain]` or `[lattice]` of a file, any key of which a setting may replace."""

import ast
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from backtilt.errors import InputError, suggest
from backtilt.files.sources import Contents, require_beside
from backtilt.formula import Entry, Namespace, Source
from backtilt.formula.syntax import Fault, flatten, parse
from backtilt.models.arguments import real, whole

#: Stands for any comparison among the names that a value uses.
COMPARISON = "<"


class Section:
    """`given` holds each key's value as it was written, and `named` the parameters and the definitions."""

    def __init__(
        self, path: Path, data: Mapping[str, Any], settings: Mapping[str, Any], name: str, keys: Collection[str]
    ) -> None:
        require_beside(data, name)
        self._name, self._keys, own = name, keys, data[name]
        for key in own:
            if key not in keys:
                raise InputError(f"[{name}] {key}", f"is unknown. {suggest(key, keys)}")
        self._contents = Contents(path, data, settings, keys, f"the keys of [{name}]")
        self.named = self._contents.table("parameters"), self._contents.table("definitions")
        for key in settings.keys() & own.keys() & self.named[0].keys():
            if key not in self.uses(own[key]):
                raise InputError(key, f"cannot be set: it names both a parameter and a key of [{name}]. Rename one.")
        self._set = {key: value for key, value in settings.items() if key not in self.named[0]}
        self.given: dict[str, Any] = own | self._set
        self._labels: dict[str, str] = {}

    def observe(self, observable: Entry | None) -> None:
        """Take this observable, if there is one, in place of the file's."""
        if observable is not None:
            self._labels["observable"], self.given["observable"] = observable

    def key(self, name: str) -> str:
        return self._labels.get(name, f"[{self._name}] {name}")

    @contextmanager
    def placing(self) -> Iterator[None]:
        """Give a model's errors the place in the file of the argument that they name."""
        try:
            yield
        except InputError as error:
            if error.key not in self._keys:
                raise
            raise InputError(self.key(error.key), error.problem) from None

    def entry(self, name: str, *, sparse: bool = False) -> Entry:
        return self.part(name, "", self.given[name], sparse=sparse)

    def part(self, name: str, place: str, value: Any, *, sparse: bool = False) -> Entry:
        """A value from inside that of the key `name`."""
        return self._contents.entry(self.key(name) + place, value, name in self._set, sparse=sparse)

    def early(self, entry: Entry, fix: str) -> Any:
        """A constant that is needed before `d` and `i` are known."""
        if used := self.uses(entry.source) & {"d", "i"}:
            raise InputError(entry.key, f"cannot use '{min(used)}'. {fix}")
        return Namespace(None, None, *self.named).read(entry)

    def count(self, name: str) -> int:
        value = real(name, self.early(self.entry(name), "Give a number, or a formula of parameters."))
        return whole(name, int(value) if value.is_integer() else value)

    def uses(self, source: Source) -> set[str]:
        """The names in a value's formulas, and in those of the parameters and definitions that it leads to."""
        known = {unicodedata.normalize("NFKC", name): entry for table in self.named for name, entry in table.items()}
        found, pending = set[str](), [source]
        while pending:
            if isinstance(value := pending.pop(), list):
                pending += value
            elif isinstance(value, str):
                fresh = _names(value) - found
                found |= fresh
                pending += [known[name].source for name in fresh & known.keys()]
        return found


def _names(formula: str) -> set[str]:
    with suppress(Fault):  # reading the formula reports it
        nodes = ast.walk(parse(flatten(formula)))
        return {getattr(node, "id", COMPARISON) for node in nodes if isinstance(node, ast.Name | ast.Compare)}
    return set()
