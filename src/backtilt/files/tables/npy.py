"""A NumPy file's columns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from backtilt.errors import InputError, describe
from backtilt.files.tables.table import PREVIEW, Request, Table, require_cells


def read(path: Path, request: Request) -> Table:
    try:  # mapping reads the header alone, and refuses pickles; changes to the array never reach the file
        array = np.asarray(np.lib.format.open_memmap(path, mode="c"))
    except Exception:  # a damaged header fails in NumPy's parser, with errors of many types
        raise InputError("", "is not a .npy file of plain numbers. Write it with numpy.save.") from None
    if array.dtype.names is None and array.dtype.kind not in "biuf":
        raise InputError("", f"must hold real numbers, not {array.dtype}.")
    if array.ndim > (1 if array.dtype.names else 2):
        raise InputError("", f"must be a vector, a matrix or a vector of records, got {describe(array.shape)}.")
    return _Array(array)


class _Array(Table):
    def __init__(self, array: np.ndarray) -> None:
        self._array, self._rows = array, np.atleast_1d(array)
        names = array.dtype.names or ()
        width = len(names) or (array.shape[1] if array.ndim == 2 else 1)
        super().__init__(len(self._rows), width, names, [f".npy of {'records' if names else array.dtype}"])

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        require_cells(self.height * len(columns))
        for column in columns:
            if self.preview(column) is None:
                raise InputError("", f"column {self.label(column)} must hold one real number a row. Choose another.")
        if len(columns) == 1:  # a float64 vector stays where it is mapped
            return np.ascontiguousarray(self._column(columns[0]), np.float64)[:, None]
        return np.array([self._column(column) for column in columns], np.float64).T

    def preview(self, column: int) -> np.ndarray | None:
        top = self._column(column)[:PREVIEW]
        return top.astype(np.float64) if top.dtype.kind in "biuf" and top.ndim == 1 else None

    def matrix(self) -> np.ndarray:
        """An array keeps its shape."""
        return super().matrix() if self.names else self._array

    def _column(self, column: int) -> np.ndarray:
        return self._rows[self.names[column]] if self.names else self._rows.reshape(self.height, -1)[:, column]
