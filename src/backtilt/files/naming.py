"""Errors name the file that caused them."""

from collections.abc import Iterator
from contextlib import contextmanager

from backtilt.errors import InputError
from backtilt.files.document import HOMES

#: A lattice's potential can also be found wanting once the work has begun.
_HOMES = HOMES | {"potential": "lattice"}


@contextmanager
def naming(file: str) -> Iterator[None]:
    """Give errors from inside the block the file's name, and the table in which their key stands."""
    try:
        yield
    except InputError as error:
        key = f"[{_HOMES[error.key]}] {error.key}" if error.key in _HOMES else error.key
        key = f"[{key}]" if key in ("domain", "region") else key
        raise InputError(f"{file}: {key}" if key else file, error.problem) from None
