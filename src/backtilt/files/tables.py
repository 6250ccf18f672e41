"""A vector or a matrix from a table as people save it. What can be read in two ways is refused."""

import csv
import io
import re
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from backtilt.errors import InputError
from backtilt.formula.syntax import quote

_SEPARATORS = "\t;|, "
#: For each decimal mark, the characters that may then group thousands.
_GROUPING = {".": ",'’\u00a0\u202f", ",": ".'’\u00a0\u202f "}
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?(([1-9]\d{{0,2}}([{grouping}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+−]?\d+)?\s?%?"
    )
    for mark, grouping in _GROUPING.items()
}
_PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-", "%": None} | dict.fromkeys(grouping))
    for mark, grouping in _GROUPING.items()
}
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|-+|#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
_AMOUNT = re.compile(r"(?<![\w.,])\d+[.,]\d+(?![\w.,])")
_TOTAL = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
_SAY_WHICH = 'Add decimal = "," or decimal = "." beside file = to say which is the decimal mark.'


class _Row(NamedTuple):
    line: int
    cells: list[str]


def parse_table(key: str, text: str, decimal: str | None = None) -> np.ndarray:
    """The numbers, without titles, headers and row labels. One row or one column is a vector."""
    separator = _separator(text, decimal)
    everything = _rows(key, text, separator)
    rows = _body(key, everything)
    if headings := everything[: -len(rows)]:
        _require_same_order(key, headings[-1], everything[-len(rows) :])
    if decimal is None and separator == ",":
        _refuse_split_decimals(key, rows)
    rows = _without_labels(key, rows)
    if decimal is None:
        decimal = _decimal_mark(key, rows, separator)
    return np.array([[_number(key, row, cell, decimal) for cell in row.cells] for row in rows]).squeeze()


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())


def _is_label(cell: str) -> bool:
    """A word, a date or a time."""
    return not _is_number(cell) and bool(re.search(r"[^\W\d]|\d([-/.])\d+\1\d|\d:\d", cell))


def _is_data(cell: str) -> bool:
    """A number, or a failed one such as $1.50 or NaN, which must be refused and not skipped."""
    return bool(_MISSING.fullmatch(cell)) or (any(map(str.isdigit, cell)) and not _is_label(cell))


def _separator(text: str, decimal: str | None) -> str:
    """Taken from the last line that has a digit, since titles and headers may hold any punctuation."""
    last = next((line for line in reversed(text.split("\n")) if re.search(r"\d", line)), "")
    bare = re.sub(r'"[^"]*"', "0", last).strip(" ")
    if decimal == "," and '"' not in last:
        bare = bare.replace(",", "")
    return next((separator for separator in _SEPARATORS if separator in bare), "\t")


def _rows(key: str, text: str, separator: str) -> list[_Row]:
    """The rows that hold anything, without the empty columns that a spreadsheet leaves around them."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(key, f"line {reader.line_num} is not CSV: {error}. Check its quotes.") from None
    rows = [row for row in rows if any(row.cells) and not row.cells[0].startswith("# ") and row.cells[0] != "#"]
    margin = min((next(j for j, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    for row in rows:
        del row.cells[:margin]
        while not row.cells[-1]:
            row.cells.pop()
    return rows


def _body(key: str, rows: list[_Row]) -> list[_Row]:
    body = list(dropwhile(lambda row: not any(map(_is_data, row.cells)), rows))
    if not body:
        raise InputError(key, "holds no numbers. Give plain numbers, with no units, one row a line.")
    above = rows[: len(rows) - len(body)]
    if above and len(body[0].cells) == 1 and _AMOUNT.search(above[-1].cells[0]):
        return [above[-1], *body]  # in a single column, "0.5 kg" is a spoilt first number and no header
    # A header with an empty corner has labels below that corner, even if they are numbers.
    if not body[0].cells[0] and len(body) > 1 and _counts(body[0].cells[1:]):
        above, body = [body[0]], body[1:]
    if above and not above[-1].cells[0] and len(above[-1].cells) == len(body[0].cells):
        return [_Row(row.line, ["label", *row.cells[1:]]) for row in body]
    first = body[0].cells
    if len(first) > 1 and not above and _counts(first) and any("." in "".join(row.cells) for row in body[1:]):
        raise InputError(
            key,
            f"line {body[0].line} may number the columns. Delete it if so; if it is data, "
            f"write its {first[0]} as {first[0]}.0.",
        )
    return body


def _counts(cells: list[str]) -> bool:
    """Whether the cells are 0, 1, 2, …, as the header of a table whose columns have no names."""
    return cells == [str(number) for number in range(len(cells))]


def _require_same_order(key: str, header: _Row, rows: list[_Row]) -> None:
    down, across = [row.cells[0] for row in rows], header.cells[-len(rows) :]
    if down != across and sorted(down) == sorted(across) and all(map(_is_label, down)):
        raise InputError(key, f"line {header.line} has the rows' labels in another order. Sort both alike.")


def _refuse_split_decimals(key: str, rows: list[_Row]) -> None:
    lines = [",".join(row.cells) for row in rows]
    if all(len(row.cells) <= 2 for row in rows) and all(map(_NUMBERS[","].fullmatch, lines)):
        raise InputError(key, f"line {rows[-1].line}: {quote(lines[-1])} may be one number or two. {_SAY_WHICH}")


def _without_labels(key: str, rows: list[_Row]) -> list[_Row]:
    width, last = len(rows[0].cells), rows[-1]
    for row in rows:
        if len(row.cells) != width:
            raise InputError(
                key,
                f"lines {rows[0].line} and {row.line} differ in length: {width} and {len(row.cells)} cells. "
                "Fill every cell, and remove notes.",
            )
    if len(rows) > 1 and any(map(_TOTAL.fullmatch, last.cells)):
        raise InputError(key, f"line {last.line} looks like a total. Delete it, or rename it if it is data.")
    columns = zip(*(row.cells for row in rows), strict=True)
    kept = [j for j, column in enumerate(columns) if not _holds_labels(column)] or range(width)
    return [_Row(row.line, [row.cells[j] for j in kept]) for row in rows]


def _holds_labels(column: tuple[str, ...]) -> bool:
    worded = all(_is_label(cell) and not _AMOUNT.search(cell) for cell in column)
    return worded and not all(map(_MISSING.fullmatch, column))


def _decimal_mark(key: str, rows: list[_Row], separator: str) -> str:
    """The mark that the first cell which tells them apart has."""
    doubtful = None
    for row in rows:
        for cell in row.cells:
            marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # 1.234 is in doubt only among semicolons, the separator of places that group with points.
            if marks and ("," in cell or ("." in cell and separator == ";")):
                doubtful = doubtful or f"line {row.line}: {quote(cell)} may have decimals or thousands."
    if doubtful:
        raise InputError(key, f"{doubtful} {_SAY_WHICH}")
    return "."


def _number(key: str, row: _Row, cell: str, decimal: str) -> float:
    if not _NUMBERS[decimal].fullmatch(cell):
        found = f"{quote(cell)} is not a number" if cell else "a cell is empty"
        raise InputError(key, f"line {row.line}: {found}. Write a plain number, such as 1{decimal}5.")
    return float(cell.translate(_PLAIN[decimal])) / (100 if cell.endswith("%") else 1)
