"""Which of a table's top rows are titles, which is the header and where the data start."""

import math
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from backtilt.errors import InputError
from backtilt.files.tables.cells import (
    has_amount,
    is_comment,
    is_data,
    is_label,
    is_missing,
    is_mistyped,
    is_words,
    marks,
)
from backtilt.files.tables.table import Request, no_numbers, same_name

#: The most rows in a block of details above a table, or of summaries below it.
SHORT = 20


class Row(NamedTuple):
    """A row that holds something, without the empty cells at its end, which `length` counts."""

    line: int
    cells: list[str]
    length: int


class Layout(NamedTuple):
    """Positions among the top rows. Rows between the header and the start hold units."""

    header: int | None
    start: int


def find_layout(rows: list[Row], request: Request, noun: str, separator: str | None) -> Layout:
    """`noun` is what the file calls a row."""
    numeric = [index for index, row in enumerate(rows) if _holds_data(row)]
    if not numeric:
        raise no_numbers()
    width = Counter(len(rows[index].cells) for index in reversed(numeric)).most_common(1)[0][0]
    named = _named(rows, request, width)
    if named is None and request.samples and (titles := _title_block(rows, numeric, width)):
        header, first = find_layout(rows[titles:], request, noun, separator)
        if header is not None:
            return Layout(titles + header, titles + first)
    start = _after_details(rows, numeric, width) if named is None else next((i for i in numeric if i > named), None)
    if start is None:
        raise no_numbers()
    # Words beyond the last column of numbers may name empty columns, but between spaces they are a sentence.
    widest = math.inf if request.samples and separator != " " else max(len(rows[index].cells) for index in numeric)
    header = _header(rows[:start], width, widest) if named is None else named
    if header is None and (_mixed_header(rows[start:], request) or _numbers_the_columns(rows[start:], request, noun)):
        return Layout(start, start + 1)
    while width == 1 and start and named != start - 1 and _is_spoilt(rows[start - 1]):
        start -= 1  # in a single column, "0.5 kg" is a spoilt first number and no header
        header = _header(rows[:start], width, widest) if named is None else named
    if header is None:
        return Layout(None, start)
    # A row under the header that lacks its numbers is data all the same, unless it can only hold units.
    if set(rows[start].cells) == {"", "-"} and start + 1 < len(rows) and _gives_units(rows[start], rows[start + 1]):
        start += any(map(is_label, rows[start + 1].cells))
    lacking = (index for index in range(header + 1, start) if not _gives_units(rows[index], rows[start]))
    return Layout(header, next(lacking, start))


def _holds_data(row: Row) -> bool:
    return any(map(is_data, row.cells)) and not is_comment(row.cells)


def _is_spoilt(row: Row) -> bool:
    return (has_amount(row.cells[0]) or is_mistyped(row.cells[0])) and not is_comment(row.cells)


def _named(rows: list[Row], request: Request, width: int) -> int | None:
    """The first row with the names that the caller wants, other than those that may be positions."""
    positions = set(map(str, range(1, width + 1)))
    wanted = set(map(same_name, request.names)) - positions
    found = [index for index, row in enumerate(rows) if wanted and wanted <= set(map(same_name, row.cells))]
    if not found:
        return None
    above = rows[: found[0]]
    if any(_is_plain_data(row, width) for row in above) and above[-1].line == rows[found[0]].line - 1:
        return None  # only a blank line shows that numbers above the names are not part of the table
    # A title may repeat a name.
    end = next((index for index in range(found[0] + 1, len(rows)) if _holds_data(rows[index])), len(rows))
    header = max(index for index in found if index < end)
    return header if rows[header].length >= width else None


def _is_plain_data(row: Row, width: int) -> bool:
    """Whether the row cannot be a detail above the table, such as "Paths, 1000"."""
    return _holds_data(row) and (len(row.cells) == width or not is_label(row.cells[0]))


def _title_block(rows: list[Row], numeric: list[int], width: int) -> int:
    """How many rows to pass over, up to the last detail such as "Confidence, 0.99" above a header."""
    for count, (last, start) in enumerate(pairwise(numeric), 1):
        if last >= SHORT or 2 * count >= len(numeric) or len(rows[last].cells) < 2 or not is_words(rows[last].cells[0]):
            break
        headers = [row.cells for row in rows[last + 1 : start] if len(row.cells) >= width]
        if not headers or any(row.cells in headers for row in rows[:last]):
            continue
        # The header might be a row with a word in place of its number, so two signs of three are needed.
        apart = rows[start].line - rows[last].line > start - last
        headed = any(len(row.cells) >= width and all(map(is_words, row.cells)) for row in rows[: numeric[0]])
        if sum([not is_words(rows[start].cells[0]), apart, not headed]) >= 2:
            return last + 1
    return 0


def _after_details(rows: list[Row], numeric: list[int], width: int) -> int:
    """The first row of data. Details with numbers in them are passed over only if a header follows them."""
    start = next((index for index in numeric if _is_plain_data(rows[index], width)), numeric[0])
    headed = start - 1 not in numeric and len(rows[start - 1].cells) == width > 1
    return start if headed else numeric[0]


def _header(above: list[Row], width: int, widest: float) -> int | None:
    """Of the rows that stand together over the data, the first that names the most columns."""
    if not above:
        return None
    last = len(above) - 1
    first = max((index + 1 for index, (a, b) in enumerate(pairwise(above)) if b.line > a.line + 1), default=0)
    block = [last] if width == 1 else range(first, last + 1)
    wide = [index for index in block if above[index].length >= width and len(above[index].cells) >= min(width, 2)]
    wide = [
        index
        for index in wide
        if (index == last if is_comment(above[index].cells) else len(above[index].cells) <= widest)
    ]
    return max(wide, key=lambda index: sum(map(bool, above[index].cells[1:])), default=None)


def _gives_units(row: Row, data: Row) -> bool:
    labelled = any(cell and is_label(below) for cell, below in zip(row.cells, data.cells, strict=False))
    return is_comment(row.cells) or (len(data.cells) > 1 and not labelled)


def _mixed_header(rows: list[Row], request: Request) -> bool:
    """Whether the first row names columns of numbers with words, and others with whole numbers: loss, 95, 99."""
    first = rows[0].cells
    if not request.samples or len(rows) < 2 or not all(cell.isdecimal() for cell in first if is_data(cell)):
        return False
    return any(cell.isidentifier() and marks(below) for cell, below in zip(first, rows[1].cells, strict=False))


def _numbers_the_columns(rows: list[Row], request: Request, noun: str) -> bool:
    """Whether the first row is a header of numbers: 0, 1, 2, … as pandas writes it, or years."""
    first = rows[0].cells
    cornered = not first[0]
    numbers = first[1:] if cornered or (is_label(first[0]) and not is_missing(first[0])) else first
    if len(rows) < 2 or not numbers or not re.fullmatch(r"0|(19|20)\d\d", numbers[0]):
        return False
    if numbers != [str(int(numbers[0]) + step) for step in range(len(numbers))]:
        return False
    if cornered:
        return True
    alike = numbers == first if numbers[0] == "0" else len(numbers) > 1 or request.samples
    fractions = any(re.search(r"[.,]\d|\de-", cell) for row in rows[1:] for cell in row.cells[-len(numbers) :])
    small = numbers[0] != "0" and all(re.fullmatch(r"-?\d\d?", row.cells[-1]) for row in rows[1:])
    if alike and (fractions or small) and (len(first) > 1 or request.samples):
        name = f", or name a column, as in --column {numbers[0]}" if request.samples and not request.names else ""
        raise InputError(
            "",
            f"{noun} {rows[0].line} may number the columns. Delete it if so{name}; if it is data, "
            f"write its {numbers[0]} as {numbers[0]}.0.",
        )
    return False
