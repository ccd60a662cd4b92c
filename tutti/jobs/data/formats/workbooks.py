"""Excel workbooks (.xlsx)."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from tutti.jobs.archives import unreadable_refused
from tutti.jobs.data.formats.columns import HEAD, Row, chosen_cells, named_columns
from tutti.jobs.data.formats.request import Records, Request
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.lines import seekable


class Unshown(str):
    """Stands for a cell whose text the file does not hold, and says why. It matters only in a chosen column."""


def read_xlsx(path: Path, request: Request) -> Records:
    with seekable(path) as file, unreadable_refused(path):
        book = _opened(file, formulas=False)
        title, request = _sheet(book, path, request)
        for record in chosen_cells(_rows(book[title], _formulas(file, title)), path, request):
            if faults := [cell for cell in record[: len(request.roles)] if isinstance(cell, Unshown)]:
                raise InputError(f"{faults[0]}. Format the column as Text, and enter the cell again.", path)
            yield [*record[: len(request.roles)], *(_label(cell) for cell in record[len(request.roles) :])]


def _opened(file: IO[bytes], formulas: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # Of styles and extensions, which hold no text.
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs state them wrongly.
    return book


def _formulas(file: IO[bytes], title: str) -> Callable[[Any], bool]:
    """Tells whether a cell holds a formula. That takes a second pass, so it is made only if a cell has no value."""

    @cache
    def places() -> set[tuple[int, int]]:
        rows = _opened(file, formulas=True)[title].iter_rows()
        return {(cell.row, cell.column) for row in rows for cell in row if cell.data_type == "f"}

    return lambda cell: (cell.row, cell.column) in places()


def _sheet(book: Any, path: Path, request: Request) -> tuple[str, Request]:
    """The one that is named as SHEET or SHEET!COLUMN, else the only one with cells, or with the wanted header."""
    titles = [sheet.title for sheet in book.worksheets]
    title, bang, column = (request.name or "").rpartition("!")
    if request.name in titles:
        return str(request.name), replace(request, name=None)
    if title in titles:
        return title, replace(request, name=column)
    if request.name and (bang or len(request.roles) > 1):
        raise InputError(f"there is no sheet '{title or column}'. {suggestion(title or column, titles)}", path)
    heads = {
        sheet.title: [cells for _, cells in islice(_rows(sheet), HEAD) if any(cells)]
        for sheet in book.worksheets
        if sheet.sheet_state == "visible"
    }
    filled = [title for title, head in heads.items() if head] or titles[:1]
    headed = [title for title in filled if any(_is_header(cells, request) for cells in heads.get(title, ()))]
    if len(found := headed or filled) > 1:
        raise InputError(f"choose a sheet as {path.name}#SHEET, among {', '.join(found)}.", path)
    return found[0], request


def _is_header(cells: list[str], request: Request) -> bool:
    labels = [cell.strip().casefold() for cell in cells]
    names = [str(name).casefold() for name in request.chosen if isinstance(name, str)]
    return all(name in labels for name in names) if names else bool(named_columns(labels, request))


def _rows(sheet: Any, has_formula: Callable[[Any], bool] = lambda cell: False) -> Iterator[Row]:
    """Rows of one width, from the first column that is in use. A file leaves out the empty cells at a row's end."""
    rows = ([_shown(cell, has_formula) for cell in row] for row in sheet.iter_rows())
    head = list(islice(rows, HEAD))
    used = [index for row in head for index, cell in enumerate(row) if cell] or [0]
    start, end = min(used), max(used) + 1
    for number, row in enumerate(chain(head, rows), 1):
        yield number, (row + [""] * (end - len(row)))[start:]


def _shown(cell: Any, has_formula: Callable[[Any], bool]) -> str:
    value = cell.value
    if value is None:
        unsaved = cell is not EMPTY_CELL and cell.data_type == "n" and has_formula(cell)
        return Unshown(f"cell {cell.coordinate} holds a formula whose result was not saved") if unsaved else ""
    if cell.data_type == "e":
        return Unshown(f"cell {cell.coordinate} holds the error {value}")
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    whole = isinstance(value, int) and cell.number_format == "0"
    if isinstance(value, int | float) and (cell.number_format in ("General", "@") or whole):
        return f"{value:.15g}"
    return Unshown(f"cell {cell.coordinate} holds a date or a formatted number ({value}), not what was typed")


def _label(cell: str) -> str:
    return "" if isinstance(cell, Unshown) else cell
