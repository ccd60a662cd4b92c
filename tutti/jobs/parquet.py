"""Parquet tables that are written and read a row group at a time, so that memory does not grow with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tutti.jobs.arrays import offsets_of

if TYPE_CHECKING:
    import pyarrow as pa


def read_rows(path: Path, rows: range | None = None) -> "pa.Table":
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        if rows is None or not file.metadata.num_rows:
            return file.read(use_threads=False)
        starts = offsets_of([file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)])
        groups = np.flatnonzero((starts[1:] > rows.start) & (starts[:-1] < rows.stop)).tolist()
        return file.read_row_groups(groups, use_threads=False).slice(rows.start - starts[groups[0]], len(rows))


def join_tables(parts: Sequence[Path], whole: Path) -> None:
    import pyarrow.parquet as pq

    schema = pq.read_schema(parts[0])
    with pq.ParquetWriter(whole, schema) as writer:
        for part in parts:
            writer.write_table(read_rows(part).select(schema.names))
