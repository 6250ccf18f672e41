"""The exceptions."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. `key` names the argument, and `problem` says what is wrong and the fix."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class ClusterError(RuntimeError):
    """A run that several processes share cannot go on: one of them failed or left, or they have parted ways."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them if none is near."""
    by_lower = {option.lower(): option for option in known}
    if near := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean '{by_lower[near[0]]}'?"
    return f"Choose from: {', '.join(by_lower.values())}." if by_lower else ""


def describe(shape: tuple[int, ...]) -> str:
    if len(shape) < 2:
        return f"a vector of length {shape[0]}" if shape else "one number"
    return f"a {' × '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"
