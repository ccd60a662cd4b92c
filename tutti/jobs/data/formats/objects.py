"""JSON Lines and Parquet, whose records may nest, as in Hugging Face's `{"translation": {"en": ..., "de": ...}}`."""

import json
from pathlib import Path
from typing import Any

from tutti.jobs.data.formats.columns import how_to_choose, named_columns, segment_columns
from tutti.jobs.data.formats.request import Records, Request
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.lines import seekable

BATCH_ROWS = 5_000


class CellError(ValueError):
    """A fault in one record."""


def read_jsonl(path: Path, request: Request) -> Records:
    keys: list[str] = []
    for number, line in enumerate(request.lines(path), 1):
        if not line.strip():
            continue
        try:
            record = _flattened(json.loads(line, parse_int=str, parse_float=str))
            keys = keys or _keys(list(record), request)
            yield _cells(record, keys, request)
        except json.JSONDecodeError as error:
            message = f"{error.msg} at column {error.colno}. Write one JSON object a line."
            raise InputError(message, path, number) from None
        except (ValueError, RecursionError) as error:
            raise InputError(str(error), path, number) from None


def read_parquet(path: Path, request: Request) -> Records:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with seekable(path) as file:
        try:
            yield from _parquet_records(pq.ParquetFile(file, page_checksum_verification=True), path, request)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"not a valid Parquet file ({error}).", path) from error


def _parquet_records(file: Any, path: Path, request: Request) -> Records:
    """Only the chosen columns are read: the others may hold audio."""
    import pyarrow as pa

    names = _leaves(file.schema_arrow.empty_table()).column_names
    number = 0
    try:
        keys = _keys(names, request)
        wanted = [*keys, *filter(None, segment_columns(names))]
        tops = [top for top in file.schema_arrow.names if any(f"{key}.".startswith(f"{top}.") for key in wanted)]
        for batch in file.iter_batches(BATCH_ROWS, columns=tops, use_threads=False):
            flat = _leaves(pa.Table.from_batches([batch]))
            for values in zip(*(flat[key].to_pylist() for key in wanted), strict=True):
                number += 1
                yield _cells(dict(zip(wanted, values, strict=True)), keys, request)
    except CellError as error:
        raise InputError(f"in row {number:,}, {error}" if number else str(error), path) from None


def _leaves(table: Any) -> Any:
    flat = table.flatten()
    return table if flat.column_names == table.column_names else _leaves(flat)


def _keys(keys: list[str], request: Request) -> list[str]:
    by_last_part = {key.rpartition(".")[2].casefold(): key for key in reversed(keys)}
    if request.chosen:
        return [_chosen_key(column, keys, by_last_part) for column in request.chosen]
    if names := named_columns(list(by_last_part), request):
        return [by_last_part[name] for name in names]
    if len(keys) == len(request.roles) == 1:
        return keys
    raise CellError(f"{how_to_choose(request)} among the keys {', '.join(keys)}.")


def _chosen_key(column: int | str, keys: list[str], by_last_part: dict[str, str]) -> str:
    if str(column) in keys:
        return str(column)
    if key := by_last_part.get(str(column).casefold()):
        return key
    raise CellError(f"there is no key '{column}'. {suggestion(str(column), keys)}")


def _flattened(record: Any, prefix: str = "") -> dict[str, Any]:
    """Nested objects' values under dotted keys."""
    if not isinstance(record, dict):
        raise CellError("this is not a JSON object. Write one object a line.")
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _cells(record: dict[str, Any], keys: list[str], request: Request) -> list[str]:
    cells = [_string_at(record, key) for key in keys]
    if request.labelled:
        cells += ["" if record.get(key or "") is None else str(record[key or ""]) for key in segment_columns([*record])]
    return cells


def _string_at(record: dict[str, Any], key: str) -> str:
    if key not in record:
        raise CellError(f"this object has no key '{key}'. {suggestion(key, record)}")
    value = "" if record[key] is None else record[key]
    if not isinstance(value, str):
        raise CellError(f"'{key}' is not a string.")
    if "\0" in value:
        raise CellError(f"'{key}' holds a NUL character. Remove it.")
    value.encode()  # JSON can spell half of a surrogate pair, which no file can hold.
    return value
