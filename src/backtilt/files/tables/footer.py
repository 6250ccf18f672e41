"""Which of a table's last rows are summaries and notes."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from backtilt.files.tables.cells import has_amount, is_data, is_footer, is_label, is_words
from backtilt.files.tables.layout import SHORT, Row

#: A date in another form, or a counter that has reached 1,000.
_GOES_ON = re.compile(r"\d+([-/.])\d+\1\d|[1-9]\d{0,2}(\W\d{3})+$")
_CAPTION = re.compile(r"[^\W\d][\w ]*: ")


def find_footer(rows: list[Row], gaps: list[int], named: int, samples: bool) -> tuple[int, bool]:
    """Where the footer starts among the last rows, and whether it is sure enough to be skipped.

    `gaps` are the positions with a blank row above them, and `named` is the header's length.
    """
    half = (len(rows) + 1) // 2
    body = rows[:half]
    seen = {cell for row in body for cell in row.cells}
    gaps = [] if gaps and gaps[0] < half else gaps  # blank rows throughout set nothing apart
    odd = _odd_label(rows, half, named) if samples and half > 2 else None
    # In a single column, "Error: no data" stands for a number.
    captions = any(len(row.cells) > 1 and ":" not in row.cells[0] for row in body) or odd is not None

    def is_odd(index: int) -> bool:
        return odd is not None and index >= half and odd(rows[index])

    def is_note(index: int) -> bool:
        text = " ".join(cells := rows[index].cells).strip()
        if any(map(is_data, cells)) or seen.intersection(cells) - {""} or " " not in text or has_amount(text):
            return False
        apart = odd is None and bool(gaps) and index >= gaps[0] and sum(map(bool, cells)) == 1 and is_words(text)
        return apart or is_odd(index) or (bool(_CAPTION.match(text)) and captions)

    def is_known(index: int) -> bool:
        return any(map(is_footer, rows[index].cells))

    start = len(rows)
    while start > 1 and (is_known(start - 1) or is_note(start - 1) or is_odd(start - 1)):
        start -= 1
    if samples:
        # Among names, an unknown label looks like data. A total or a blank row above it leaves a doubt.
        labels = Counter(row.cells[0] for row in rows)
        for index in range(max(half, len(rows) - SHORT, 3), start):
            label = rows[index].cells[0]
            if is_footer(label) and labels[label] == 1:
                return index, index in gaps
            if index in gaps and (is_odd(index) if odd else not (is_label(label) and label in seen)):
                return index, False
    block = [index for index in range(start, len(rows)) if not is_note(index)]
    if not block:
        return start, True
    # A word that other rows have too may be a category.
    words = {cell for index in block for cell in rows[index].cells if is_footer(cell)}
    if not samples or any(words.intersection(row.cells) for row in rows[:start]):
        return block[0], False
    labelled = is_known(start) or any(is_words(cell) and cell not in seen for cell in rows[start].cells)
    return start, labelled and (bool(words) or start in gaps)


def _odd_label(rows: list[Row], half: int, named: int) -> Callable[[Row], bool] | None:
    """If a column labels the first `half` rows with dates, codes, a counter or nothing, a test for other labels."""

    def cell(row: Row, column: int) -> str:
        return row.cells[column] if column < len(row.cells) else ""

    def shape(text: str) -> str:
        return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))

    width = min(max(len(row.cells) for row in rows), SHORT)
    columns = [[cell(row, column) for row in rows[:half]] for column in range(width)]
    key = next((column for column, cells in enumerate(columns) if _is_key(cells, column == 0)), None)
    shapes = set() if key is None else set(map(shape, columns[key]))
    if key is not None and len(shapes) <= 4 and all(len(row.cells) > 1 for row in rows[:half]):
        return lambda row: shape(text := cell(row, key)) not in shapes and not _GOES_ON.match(text)
    empty = [column for column, cells in enumerate(columns) if not any(cells) and not 0 < column < named]
    return (lambda row: any(is_words(cell(row, column)) for column in empty)) if empty else None


def _is_key(cells: list[str], first: bool) -> bool:
    """Whether the cells are dates. In the first column they may also be a counter, or codes such as S12."""
    if all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells):
        return first and all(int(a) < int(b) for a, b in pairwise(cells))
    dated = [cell for cell in cells if re.search(r"\d", cell) and is_label(cell) and not has_amount(cell)]
    return sum(first or not is_words(cell) for cell in dated) > 0.8 * len(cells)
