"""The job that computes any feature."""

from functools import partial
from pathlib import Path

import numpy as np

from tutti.jobs.errors import JobError
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import load_columns, save_columns
from tutti.jobs.reranking.settings import FEATURES
from tutti.jobs.reranking.specs import FeatureSpec
from tutti.jobs.work import Work

SHARD_CHARACTERS = 2_000_000


def compute_feature(work: Work, *, feature: FeatureSpec, lists: Path) -> None:
    """Writes `features.parquet`, with a row for each candidate."""
    shards = NBest.load(lists).shards(SHARD_CHARACTERS)
    parts = [load_columns(folder / FEATURES) for folder in work.map("score", partial(_score, feature), shards)]
    names = dict.fromkeys(name for part in parts for name in part)
    if any(part.keys() != names.keys() for part in parts):
        raise JobError(f"A feature must always give the same columns, but only some calls gave all of {list(names)}.")
    save_columns(work.folder / FEATURES, {name: np.concatenate([part[name] for part in parts]) for name in names})


def _score(feature: FeatureSpec, folder: Path, lists: NBest) -> None:
    save_columns(folder / FEATURES, feature.load()(lists))
