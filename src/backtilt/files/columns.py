"""Columns of samples from a table."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import numpy as np

from backtilt.errors import InputError, suggest
from backtilt.files.tables import Request, Table, read_table
from backtilt.files.tables.table import counted, require_mark, same_name

_LISTED = 20
#: How many of the last numbers are compared with the sum and the mean of those above.
_SUMMARIES = 8
#: Names under which whole numbers are no samples.
_BOOKKEEPING = re.compile(r"(.*[ _])?id|index|idx|row|no\.?|#|unnamed: \d+|date|year")


@dataclass(frozen=True)
class Columns:
    """Finite float64 values in the file's order, of shape (n,) or (n, k), and a line that says what was read."""

    values: np.ndarray
    weights: np.ndarray | None
    names: tuple[str, ...]
    description: str


def read_columns(
    path: str | os.PathLike[str],
    columns: Sequence[str] = (),
    *,
    weights: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    count: int = 1,
) -> Columns:
    """Samples from a text, xlsx, Parquet or .npy file.

    Args:
        path: the file.
        columns: names, or positions from 1. With none, the only columns that can be meant are taken.
        weights: the column of importance weights.
        decimal: "." or ",", for numbers that read both ways.
        sheet: a workbook's sheet.
        count: how many columns are needed.

    Raises:
        InputError: with no key, for the caller to name the file.
    """
    if columns and len(columns) != count:
        raise InputError("", f"this quantity takes {counted(count, 'column')}, and --column names {len(columns)}.")
    require_mark("--decimal", decimal)
    wanted = (*columns, *([] if weights is None else [weights]))
    table = read_table(Path(path), Request(samples=True, decimal=decimal, sheet=sheet, names=wanted))
    if table.height == count == 1 < table.width and not wanted and not table.names:
        row = finite(table, range(table.width))[0]
        return Columns(row, None, ("1",), _description(table, f"{len(row):,} values in one row"))
    weighing = None if weights is None else find_column(table, weights)
    chosen = [find_column(table, name) for name in columns] or _only_candidates(table, count, weighing)
    # Columns are read one by one, so that the notation of one does not decide another's.
    values = [_samples(table, column) for column in chosen]
    what = f"{counted(table.height, 'row')} of column{'s' * (count > 1)} {' and '.join(map(table.label, chosen))}"
    return Columns(
        values[0] if count == 1 else np.column_stack(values),
        None if weighing is None else _weights(table, weighing),
        tuple(table.names[column] if table.names else str(column + 1) for column in chosen),
        _description(table, what if weighing is None else f"{what}, weighted by column {table.label(weighing)}"),
    )


def _description(table: Table, what: str) -> str:
    skipped = f"; skipped {', '.join(table.skipped)}" if table.skipped else ""
    return f"{what} ({', '.join(table.notes)}{skipped})"


def _listing(table: Table, columns: Sequence[int]) -> str:
    more = f" and {len(columns) - _LISTED:,} more" if len(columns) > _LISTED else ""
    return ", ".join(map(table.label, columns[:_LISTED])) + more


def find_column(table: Table, name: str) -> int:
    exact = [column for column, other in enumerate(table.names) if other == name]
    found = exact or [column for column, other in enumerate(table.names) if same_name(other) == same_name(name)]
    if len(found) > 1:
        positions = " or ".join(str(column + 1) for column in found)
        raise InputError("", f"has {len(found)} columns named {name!r}. Give a position in its place: {positions}.")
    if found:
        return found[0]
    if re.fullmatch(r"\s*[0-9]{1,9}\s*", name) and 1 <= int(name) <= table.width:
        return int(name) - 1
    if not table.names:
        raise InputError("", f"has no header, so no column {name!r}. Give a position from 1 to {table.width}.")
    hint = suggest(name, table.names)
    hint = f" {hint}" if hint.endswith("?") else ""
    raise InputError("", f"has no column {name!r}.{hint} Its columns are {_listing(table, range(table.width))}.")


def _only_candidates(table: Table, count: int, weighing: int | None) -> list[int]:
    """The columns that look most like samples, if there are just enough."""
    others = [column for column in range(table.width) if column != weighing]
    if len(others) == count:
        return others
    ranks = {column: rank for column in others if (rank := _rank(table, column)) is not None}
    for worst in range(2):
        candidates = [column for column, rank in ranks.items() if rank <= worst]
        if len(candidates) == count:
            return candidates
        if len(candidates) > count:
            choice = "one" if count == 1 else str(count)
            raise InputError(
                "", f"has numbers in columns {_listing(table, candidates)}. Choose {choice} with --column."
            )
    raise InputError(
        "",
        f"does not have {counted(count, 'column')} of samples among its columns "
        f"{_listing(table, range(table.width))}. Name {'it' if count == 1 else 'them'} with --column.",
    )


def _rank(table: Table, column: int) -> int | None:
    """0 for a column that looks like samples, 1 for one that counts up, and None for words and bookkeeping."""
    top = table.preview(column)
    if top is None or (table.names and not table.names[column] and (column == 0 or np.isnan(top).all())):
        return None
    whole = bool((top == np.round(top)).all())
    if whole and table.names and _BOOKKEEPING.fullmatch(same_name(table.names[column])):
        return None
    return int(whole and len(top) > 1 and (np.diff(top) == 1).all())


def finite(table: Table, columns: Sequence[int]) -> np.ndarray:
    values = table.numbers(columns)
    if not np.isfinite(values).all():
        row, index = np.argwhere(~np.isfinite(values))[0]
        problem = f"{values[row, index]} is not a finite number"
        raise table.fault(int(row), columns[index], problem, "Replace it, or delete the row.")
    return values


def _samples(table: Table, column: int) -> np.ndarray:
    values = finite(table, [column])[:, 0]
    with np.errstate(over="ignore", invalid="ignore"):
        summary = _summary(values)
    if summary:
        row, what = summary
        problem = f"{values[row]:g} is the {what} of the numbers above it"
        raise table.fault(row, column, problem, "Delete it and any other summary, or move it to the top if it is data.")
    return values


def _summary(values: np.ndarray) -> tuple[int, str] | None:
    """One of the last rows that is the sum or the mean of those above, if chance would seldom make it so."""
    first = max(len(values) - _SUMMARIES, 5)
    if first >= len(values):
        return None
    above = values[max(first - 1000, 0) : first]
    spread, largest = np.abs(above - np.median(above)).mean(), np.abs(above).max()
    sums = np.cumsum([values[:first].sum(), *values[first:-1]])
    for row in range(first, len(values)):
        value, back = values[row], len(values) - row
        if value == 0 or value in above:
            continue
        # A spreadsheet saves it rounded, and other summaries may stand between it and the data.
        rounding = 0.6 * 10.0 ** int(Decimal(f"{value:.10g}").as_tuple().exponent)
        precise = back * rounding < 5e-4 * spread
        totals = sums[: row - first + 1]
        near = np.isclose(totals, value, rtol=1e-4, atol=0)
        plain = (near[-1] and back == 1) or (near.any() and abs(value) > 2 * largest)
        if (plain or (precise and (abs(totals - value) <= rounding).any())) and np.count_nonzero(values[:row]) >= 5:
            return row, "sum"
        if precise and abs(totals[-1] / row - value) <= rounding:
            return row, "mean"
    return None


def _weights(table: Table, column: int) -> np.ndarray:
    weights = finite(table, [column])[:, 0]
    if weights.min() < 0:
        row = int((weights < 0).argmax())
        raise table.fault(row, column, f"the weight {weights[row]:g} is negative", "Give weights, not their logs.")
    if not weights.any():
        raise InputError("", f"the weights in column {table.label(column)} are all 0. Choose another with --weights.")
    return weights
