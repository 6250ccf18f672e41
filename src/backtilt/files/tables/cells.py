"""What the text in a cell is: a number, a failed number or a label."""

import re

import numpy as np

CURRENCIES = "$€£¥₹"
#: For each decimal mark, the characters that may then group thousands.
GROUPING = {".": ",'’\u00a0\u202f", ",": ".'’\u00a0\u202f "}
#: Stands for a workbook's formula that has no saved value.
UNSAVED = "#FORMULA!"
_SPACE = "[ \u00a0\u202f]?"


def _number(mark: str) -> str:
    digits = rf"([1-9][0-9]{{0,2}}([{GROUPING[mark]}][0-9]{{3}})+|[0-9]+)([{mark}][0-9]*)?|[{mark}][0-9]+"
    size = rf"({digits})([eE][-+−]?[0-9]+)?({_SPACE}%)?"
    return rf"^([-+−]?{size}|\({size}\)|{size}-)$"


#: Patterns in capitals are also run by Arrow, so they keep to the syntax that RE2 shares with Python.
NUMBER = {mark: _number(mark) for mark in GROUPING}
CURRENCY = f"{_SPACE}[{CURRENCIES}]{_SPACE}"
TOTAL = r"(?i)^(grand |sub[- ]?)?totals?:?$"
_FOOTER = re.compile(
    r"(grand |sub[- ]?)?totals?\b.*|"
    r"(sum|average|avg|mean|median|summe|gesamt|mittelwert|somme|moyenne|totale|totaal|suma|итого|合计|合計):?",
    re.IGNORECASE,
)
_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|<na>|null|none|-+|#(n/a|[a-z/0]+[!?])", re.IGNORECASE)
_AMOUNT = re.compile(r"(?<![\w.,])\d+[.,]\d+(?![\w.,])")
_WHOLE = re.compile(r"([0-9]+)([.,]0)?")
_LABEL = re.compile(r"[^\W\d]|\d([-/.])\d+\1\d|\d:\d|^\d{4}[-/]\d\d?$")


def marks(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number, whatever its currency."""
    bare = re.sub(CURRENCY, "", cell, count=1)
    return [mark for mark, pattern in NUMBER.items() if re.match(pattern, bare)]


def is_missing(cell: str) -> bool:
    return not cell or bool(_MISSING.fullmatch(cell))


def is_label(cell: str) -> bool:
    """A word, a date or a time."""
    return bool(_LABEL.search(cell)) and not marks(cell)


def is_words(cell: str) -> bool:
    """A label such as "VaR 99%", which is no date."""
    dated = re.search(r"\d{4}.*\d|\d.*\d{4}|^\w{3}\W\d{4}$|\d\W\w{3}\W\d", cell)
    return is_label(cell) and bool(re.search(r"[^\W\d]{2}|^[^\W\d]$", cell)) and not (dated or is_missing(cell))


def is_data(cell: str) -> bool:
    """A number, or a failed one such as 1.5* or NaN, which must be refused and not skipped."""
    return bool(_MISSING.fullmatch(cell)) or (any(map(str.isdigit, cell)) and not is_label(cell))


def has_amount(cell: str) -> bool:
    """Whether words such as "0.5 kg" hold a number with decimals, and so may be a spoilt number."""
    return bool(_AMOUNT.search(cell))


def is_mistyped(cell: str) -> bool:
    """Whether a label is a slip of the finger away from a number, as 0.O12 and 1.5x are."""
    if sum(map(str.isdigit, cell)) < 2 or not 0 < sum(map(str.isalpha, cell)) <= 2:
        return False
    return bool(marks(re.sub("[OoIl]", "1", cell)) or re.search(r"\d[.,]|[.,]\d", cell))


def is_footer(cell: str) -> bool:
    return bool(_FOOTER.fullmatch(cell))


def is_comment(cells: list[str]) -> bool:
    return cells[0].partition(" ")[0] == "#"


def preview_text(cells: list[str]) -> np.ndarray | None:
    """`Table.preview` of text. Spoilt numbers count as numbers, so that their column is not passed over."""
    present = [cell for cell in cells if not is_missing(cell)]
    if 2 * sum(is_data(cell) or has_amount(cell) for cell in present) < len(present):
        return None
    return np.array([float(whole[1]) if (whole := _WHOLE.fullmatch(cell)) else np.nan for cell in cells])
