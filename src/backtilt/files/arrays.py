"""The numbers behind `{file = ...}`."""

from pathlib import Path

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.files.tables import Request, read_table
from backtilt.formula.terms import MAX_ENTRIES


def read_array(path: Path, decimal: str | None = None, sheet: str | None = None) -> np.ndarray:
    """A number, a vector or a matrix. Errors have no key: the caller names the file."""
    return real_array("", read_table(path, Request(samples=False, decimal=decimal, sheet=sheet)).matrix())


def real_array(key: str, array: np.ndarray) -> np.ndarray:
    """A float64 copy, if formulas can use it."""
    if array.dtype.kind not in "biuf":
        raise InputError(key, f"must hold real numbers, not {array.dtype}.")
    if array.ndim > 2 or not 0 < array.size <= MAX_ENTRIES:
        raise InputError(
            key,
            f"must be a number, a vector or a matrix of 1 to {MAX_ENTRIES:,} entries, got {describe(array.shape)}.",
        )
    return np.array(array, np.float64)
