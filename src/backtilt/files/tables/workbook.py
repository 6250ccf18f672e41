"""A workbook's cells."""

from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from backtilt.errors import InputError, suggest
from backtilt.files.tables.cells import marks
from backtilt.files.tables.grid import Grid
from backtilt.files.tables.sheet import Sheet
from backtilt.files.tables.table import PREVIEW, Request, no_numbers, same_name
from backtilt.files.text import require_size

MEGABYTES = 100


def read(path: Path, request: Request) -> Sheet:
    try:
        require_size(path, MEGABYTES)
        with CalamineWorkbook.from_path(path) as book:
            name = _choose(book, request)
            grid = Grid.of_rows(enumerate(_rows(book, name), 1))
    except (CalamineError, OSError) as error:
        raise InputError("", f"cannot be read as a workbook: {error}. Save it again, as .xlsx or CSV.") from None
    return Sheet(grid, request, None, [f"sheet {name!r}"])


def _choose(book: CalamineWorkbook, request: Request) -> str:
    """The sheet asked for, or the only visible one that has the columns asked for, or that has numbers."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if request.sheet is not None:
        for sheet in sheets:
            if same_name(sheet.name) == same_name(request.sheet):
                return sheet.name
        raise InputError("", f"has no sheet {request.sheet!r}. {suggest(request.sheet, [s.name for s in sheets])}")
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        tops = {name: {same_name(cell) for row in _rows(book, name, PREVIEW) for cell in row} for name in names}
        numeric = [name for name in names if any(map(marks, tops[name]))]
        words = {same_name(name) for name in request.names if not name.strip().isdecimal()}
        names = [name for name in numeric if words <= tops[name]] or numeric
    if len(names) > 1:
        raise InputError(
            "",
            f"has numbers on the sheets {', '.join(map(repr, names))}. "
            f"Choose one, as in {request.option('sheet', names[0])}.",
        )
    if not names:
        raise no_numbers()
    return names[0]


def _rows(book: CalamineWorkbook, name: str, limit: int | None = None) -> list[list[str]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, nrows=limit, preserve_errors=True)
    return [list(map(_text, row)) for row in rows]


def _text(value: Any) -> str:
    """A number is written with no decimal mark, 1.5 as 15e-1, so that it reads the same beside text with either."""
    if isinstance(value, float):
        digits, _, exponent = repr(value).partition("e")
        whole, _, fraction = digits.removesuffix(".0").partition(".")
        power = int(exponent or 0) - len(fraction)
        return f"{whole}{fraction}e{power}" if power else whole + fraction
    return value.value if isinstance(value, CellError) else str(value)
