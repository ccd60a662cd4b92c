"""A feature's values: a column of numbers for each thing that it measures, with a row for each candidate."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tutti.jobs.arrays import Floats
from tutti.jobs.nbest import GROUP_CANDIDATES, NBest, Span
from tutti.jobs.parquet import read_rows
from tutti.jobs.reranking.names import feature_position

Columns = dict[str, Floats]
Feature = Callable[[NBest], Columns]

LEFT_OUT = 1e-300
"""The value of a sparse feature on a line that leaves it out: zero in effect, but told from a zero that is written."""
SHARD_CHARACTERS = 2_000_000
POSITIONAL = re.compile(r"^f\d+\.")


def with_columns(lists: NBest, features: Sequence[Columns]) -> NBest:
    """The i-th feature's columns become `fi.COLUMN`, in place of an earlier reranker's.

    They go by position because the names of systems must stay out of steps.
    """
    own = {name: values for name, values in lists.features.items() if not POSITIONAL.match(name)}
    return replace(lists, features=own | by_position(enumerate(features)))


def by_position(features: Iterable[tuple[int, Columns]]) -> Columns:
    return {f"{feature_position(i)}.{name}": values for i, columns in features for name, values in columns.items()}


def load_with_features(lists: Path, features: Sequence[Path], span: Span | None = None) -> NBest:
    wanted, candidates = span or (None, None)
    return with_columns(NBest.load(lists, wanted), [load_columns(path, candidates) for path in features])


def save_columns(path: Path, columns: Columns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table(columns), path, GROUP_CANDIDATES)


def load_columns(path: Path, candidates: range | None = None) -> Columns:
    table = read_rows(path, candidates)
    return {name: table[name].to_numpy().astype(float) for name in table.column_names}
