"""The numbers behind `{file = ...}`."""

import os
from pathlib import Path

import numpy as np

from backtilt.errors import InputError, describe, suggest
from backtilt.files.tables import parse_table
from backtilt.files.text import read_text
from backtilt.formula.terms import MAX_ENTRIES

TABLE_MEGABYTES = 32
SUFFIXES = (".csv", ".tsv", ".txt", ".npy")


def read_array(path: Path, decimal: str | None = None) -> np.ndarray:
    """A number, a vector or a matrix. Errors have the file's name as their key."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(path.name, f"must end in one of {', '.join(SUFFIXES)}. Export it as CSV.")
    if not os.path.isfile(path):  # unlike Path.is_file, this is False for a name that no file can have
        beside = os.listdir(path.parent) if os.access(path.parent, os.R_OK) and path.parent.is_dir() else []
        hint = suggest(path.name, sorted(name for name in beside if name.lower().endswith(SUFFIXES)))
        raise InputError(path.name, f"is not a file in {path.parent.absolute()}. {hint or 'Put it there.'}")
    if path.suffix.lower() == ".npy":
        return _read_npy(path)
    return parse_table(path.name, read_text(path.name, path, TABLE_MEGABYTES), decimal)


def _read_npy(path: Path) -> np.ndarray:
    try:  # mapping reads the header alone, and refuses pickles
        array = np.lib.format.open_memmap(path, mode="r")
    except Exception:  # a damaged header fails in NumPy's parser, with errors of many types
        raise InputError(path.name, "is not a .npy file of plain numbers. Write it with numpy.save.") from None
    return real_array(path.name, array)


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
