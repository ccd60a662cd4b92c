"""TSV and CSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from tutti.jobs.data.formats.columns import HEAD, Row, chosen_cells, find_columns, is_label, usual_columns
from tutti.jobs.data.formats.request import Records, Request
from tutti.jobs.errors import InputError

QUOTED = re.compile(r'"(?:[^"]|"")*+"')
CELL = rf'(?:{QUOTED.pattern}|[^"\t]*+)'
QUOTED_ROW = re.compile(rf"{CELL}(?:\t{CELL})*+")
MOST_LINES_IN_A_ROW = 1000
NO_DELIMITER = "\x1f"
PEEKED_LINES = 5000


def read_tsv(path: Path, request: Request) -> Records:
    return chosen_cells(_tsv_rows(path, request, bool(_signs_of_quoting(request.lines(path)))), path, request)


def read_csv(path: Path, request: Request) -> Records:
    return chosen_cells(_csv_rows(path, request), path, request)


def is_table(path: Path, request: Request, tabs: bool) -> bool:
    """Whether a file that is named as a table starts like one. Plain text gets such names too."""
    try:
        head = _head(path, request, tabs)
    except InputError:
        return False
    if len(widths := {len(cells) for _, cells in head if any(cells[1:])}) or not head:
        return len(widths) == 1 and 2 * sum(len(cells) in widths for _, cells in head) > len(head) + 1
    lines = [line for line in islice(request.lines(path), HEAD) if line]
    return is_label(head[0][1][0]) or lines != [cells[0] for _, cells in head]


def is_straightforward(path: Path, request: Request, tabs: bool) -> bool:
    """Whether a table starts with no header but the usual ones, and with no quoting but the unmistakable kind."""
    try:
        signs = _signs_of_quoting(islice(request.lines(path), PEEKED_LINES)) if tabs else set()
        if signs and not signs & {"doubled", "everywhere"}:
            return False
        if not (head := _head(path, request, tabs)) or any(isinstance(column, str) for column in request.chosen):
            return True
        columns, first = find_columns(head, path, request)
    except InputError:
        return False
    if request.chosen:
        return first == request.header
    labels = [cell.strip().casefold() for cell in head[first - 1][1]] if first else []
    return bool(usual_columns(labels, request)) or (columns, first) == (list(range(len(columns))), request.header)


def _head(path: Path, request: Request, tabs: bool) -> list[Row]:
    quoted = tabs and bool(_signs_of_quoting(islice(request.lines(path), PEEKED_LINES)))
    rows = _tsv_rows(path, request, quoted) if tabs else _csv_rows(path, request)
    return [row for row in islice(rows, HEAD) if any(row[1])]


def _tsv_rows(path: Path, request: Request, quoted: bool) -> Iterator[Row]:
    if quoted:
        return _csv_rows(path, replace(request, delimiter="\t"))
    return enumerate((line.split("\t") for line in request.lines(path)), 1)


def _signs_of_quoting(lines: Iterator[str]) -> set[str]:
    """What shows that a spreadsheet put the quotes there. Without a sign they are text, as in published corpora.

    All quotes must follow CSV's rules. Then a doubled quote is a sign, and so is a line break in a cell, quotes round
    every cell, or quotes round exactly the cells with a comma (or a semicolon, where that separates lists).
    """
    signs, possible, any_quoted = set[str](), {"everywhere", ",", ";"}, False
    for row in filter(None, lines):
        if '"' not in row:
            if possible:
                possible = {sign for sign in possible if sign != "everywhere" and sign not in row}
            continue
        more = islice(lines, MOST_LINES_IN_A_ROW)
        while row.count('"') % 2 and (line := next(more, None)) is not None:
            row += f"\n{line}"
        if not QUOTED_ROW.fullmatch(row):
            return set()
        any_quoted, bare = True, QUOTED.sub("", row)
        for cell in QUOTED.findall(row):
            if "\n" in cell:
                if "\t" in cell or "\t" not in bare:  # As plain text, these lines would be whole rows.
                    return set()
                signs.add("break")
            elif "\t" in cell and "\t" not in bare:
                return set()
            if '""' in cell[1:-1]:
                signs.add("doubled")
            possible -= {mark for mark in ",;" if mark in bare or mark not in cell}
        if any(cell and not cell.isdigit() for cell in bare.split("\t")):
            possible.discard("everywhere")
    return signs | possible if any_quoted else set()


def _csv_rows(path: Path, request: Request) -> Iterator[Row]:
    lines = (f"{line}\n" for line in request.lines(path))
    head, skipped = list(islice(lines, HEAD)), 0
    if head and (declared := re.fullmatch(r"sep=(.)\n", head[0])):  # Excel's own way to name it.
        head, skipped, request = head[1:], 1, replace(request, delimiter=declared[1])
    delimiter = request.delimiter or _delimiter(head, path, may_be_alone=len(request.roles) < 2)
    reader = csv.reader(chain(head, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = skipped + 1
    try:
        for cells in reader:
            yield start, cells
            start = skipped + reader.line_num + 1
    except csv.Error as error:
        fix = 'Check the row\'s quotes: a cell that holds one is quoted, with the inner one doubled ("a ""b""").'
        raise InputError(f"not valid CSV ({error}). {fix}", path, start) from None


def _delimiter(head: list[str], path: Path, may_be_alone: bool) -> str:
    """The one that cuts the most rows into equally many cells. A lone column has none: its commas are text."""
    filled = [line for line in head if line.strip()]
    fits = {}
    for delimiter in ",;\t":
        rows = csv.reader((line.replace("\r", " ")[:10_000] for line in head), delimiter=delimiter)
        fits[delimiter] = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    first, second, _ = sorted(fits, key=fits.__getitem__, reverse=True)
    if may_be_alone and filled and (_is_lone_label(filled[0]) or 2 * fits[first] < _row_count(filled)):
        return NO_DELIMITER
    if fits[first] == fits[second] > 0:
        raise InputError(f"both {first!r} and {second!r} could separate the columns. Set `delimiter`.", path)
    return first


def _is_lone_label(line: str) -> bool:
    return not re.search("[,;\t]", line) and is_label(line.strip().strip('"'))


def _row_count(lines: list[str]) -> int:
    """A quoted cell may span lines."""
    return QUOTED.sub("", "".join(lines)).count("\n")
