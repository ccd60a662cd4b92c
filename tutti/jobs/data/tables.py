"""TSV, CSV and JSON Lines: finding the columns, and refusing any row that could shift them."""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tutti.jobs.data.settings import Text
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.language import closest
from tutti.jobs.lines import iter_lines

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

HEAD = 50
"""The rows in which a header and a delimiter are looked for."""

QUOTED = re.compile(r'"(?:[^"]|"")*"')
USUAL_NAMES = (("source", "target"), ("src", "tgt"), ("src", "trg"))


def read_tsv(path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    """Quotes are text, as in published corpora, unless they plainly come from a spreadsheet."""
    if _is_quoted(iter_lines(path, text.encoding)):
        return read_csv(path, text.model_copy(update={"delimiter": "\t"}), languages)
    rows = enumerate((line.split("\t") for line in iter_lines(path, text.encoding)), 1)
    return _chosen_cells(rows, path, text, languages)


def read_csv(path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    return _chosen_cells(_csv_rows(path, text), path, text, languages)


def read_jsonl(path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    keys = [str(column) for column in text.columns or ()]
    for number, line in enumerate(iter_lines(path, text.encoding), 1):
        if not line.strip():
            continue
        try:
            record = _flattened(json.loads(line, parse_int=str, parse_float=str))
            keys = keys or _usual_keys(list(record), languages)
            yield [_string_at(record, key) for key in keys]
        except json.JSONDecodeError as error:
            raise InputError(
                f"{error.msg} at column {error.colno}. Write one JSON object a line.", path, number
            ) from None
        except ValueError as error:
            raise InputError(str(error), path, number) from None


def _is_quoted(lines: Iterator[str]) -> bool:
    """Whether all quotes follow CSV's rules, and one is doubled or all cells are quoted, which text would not do."""
    doubled, everywhere = False, True
    for line in filter(None, lines):
        if '"' not in line:
            everywhere = False
            continue
        cells = line.split("\t")
        if any('"' in cell and not QUOTED.fullmatch(cell) for cell in cells):
            return False
        doubled |= any('""' in cell[1:-1] for cell in cells)
        everywhere &= all('"' in cell for cell in cells if cell and not cell.isdigit())
    return doubled or everywhere


def _csv_rows(path: Path, text: Text) -> Iterator[Row]:
    lines = (f"{line}\n" for line in iter_lines(path, text.encoding))
    head = list(islice(lines, HEAD))
    delimiter = text.delimiter or _delimiter(head, path)
    reader = csv.reader(chain(head, lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        fix = 'Check the row\'s quotes: a cell that holds one is quoted, with the inner one doubled ("a ""b""").'
        raise InputError(f"not valid CSV ({error}). {fix}", path, start) from None


def _delimiter(head: list[str], path: Path) -> str:
    """The one that cuts the most rows into equally many cells."""
    fits = {}
    for delimiter in ",;\t":
        rows = csv.reader((line.replace("\r", " ")[:10_000] for line in head), delimiter=delimiter)
        fits[delimiter] = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    first, second, _ = sorted(fits, key=fits.__getitem__, reverse=True)
    if fits[first] == fits[second] > 0:
        raise InputError(f"both {first!r} and {second!r} could separate the columns. Set `delimiter`.", path)
    return first


def _chosen_cells(rows: Iterator[Row], path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    rows = (row for row in rows if any(row[1]))
    if not (head := list(islice(rows, HEAD))):
        return
    columns, first = _find_columns(head, path, text, languages)
    width_line, width = head[max(first - 1, 0)][0], len(head[max(first - 1, 0)][1])
    last = max(columns)
    for line, cells in chain(head[first:], rows):
        if len(cells) <= last:
            raise InputError(f"this row has no column {last + 1}. Complete it, or check the `format`.", path, line)
        if any(cells[width:]):
            found = f"this row has {len(cells)} columns, and line {width_line} has {width}"
            raise InputError(f"{found}. Does its text hold the separator?", path, line)
        yield [cells[column] for column in columns]


def _find_columns(head: list[Row], path: Path, text: Text, languages: Sequence[str]) -> tuple[list[int], int]:
    """The positions of the chosen columns, and the index of the first row of text."""
    if text.columns and all(isinstance(column, int) for column in text.columns):
        return [int(column) - 1 for column in text.columns], int(text.header)
    for index, (line, cells) in enumerate(head):
        labels = [cell.strip().casefold() for cell in cells]
        names = [str(name).casefold() for name in text.columns or _usual_names(labels, languages)]
        if names and all(name in labels for name in names):
            return [labels.index(name) for name in names], index + 1
        if sum(map(bool, labels)) < 2 and index + 1 < len(head):  # It may be a title, with the header below it.
            continue
        if missing := [name for name in names if name not in labels]:
            raise InputError(f"the header has no column '{missing[0]}'. {suggestion(missing[0], labels)}", path, line)
        if any(labels[len(languages) :]) or any(closest(tuple(labels), language) for language in languages):
            found = ", ".join(repr(cell[:30]) for cell in cells)
            raise InputError(f"choose `columns`, by header name or by number from 1, among {found}.", path, line)
        break
    return list(range(len(languages))), int(text.header)


def _usual_names(labels: Sequence[str], languages: Sequence[str]) -> list[str]:
    """The labels that plainly name the wanted columns, or none."""
    codes = [closest(tuple(labels), language) or "" for language in languages]
    for names in (codes, *(USUAL_NAMES if len(languages) == 2 else [("text",)])):
        if all(name and name in labels for name in names) and len(set(names)) == len(names):
            return list(names)
    return []


def _usual_keys(keys: list[str], languages: Sequence[str]) -> list[str]:
    by_last_part = {key.rpartition(".")[2].casefold(): key for key in reversed(keys)}
    if names := _usual_names(list(by_last_part), languages):
        return [by_last_part[name] for name in names]
    raise ValueError(f"choose `columns` among the keys {', '.join(keys)}.")


def _flattened(record: Any, prefix: str = "") -> dict[str, Any]:
    """Nested objects' values under dotted keys."""
    if not isinstance(record, dict):
        raise ValueError("this is not a JSON object. Write one object a line.")
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _string_at(record: dict[str, Any], key: str) -> str:
    if key not in record:
        raise ValueError(f"this object has no key '{key}'. {suggestion(key, record)}")
    value = "" if record[key] is None else record[key]
    if not isinstance(value, str):
        raise ValueError(f"'{key}' is not a string.")
    value.encode()  # JSON can spell half of a surrogate pair, which no file can hold.
    return value
