"""The job that computes any feature."""

from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from tutti.jobs.errors import JobError
from tutti.jobs.nbest import NBest, Span, spans
from tutti.jobs.parquet import join_tables
from tutti.jobs.reranking.columns import SHARD_CHARACTERS, save_columns
from tutti.jobs.reranking.settings import FEATURES
from tutti.jobs.reranking.specs import FeatureSpec
from tutti.jobs.work import Work


def compute_feature(work: Work, *, feature: FeatureSpec, lists: Path) -> None:
    """Writes `features.parquet`, with a row for each candidate."""
    shards = work.map("score", partial(_score, feature, lists), spans(lists, SHARD_CHARACTERS))
    parts = [folder / FEATURES for folder in shards]
    names = [set(pq.read_schema(part).names) for part in parts]
    if odd := sorted(set.union(*names) - set.intersection(*names)):
        raise JobError(f"A feature must always give the same columns, but only some calls gave {odd}.")
    join_tables(parts, work.folder / FEATURES)


def _score(feature: FeatureSpec, lists: Path, folder: Path, span: Span) -> None:
    save_columns(folder / FEATURES, feature.load()(NBest.load(lists, span.lists)) if span.lists else {})
