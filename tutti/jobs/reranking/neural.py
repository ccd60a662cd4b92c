"""The jobs that run a neural metric over lists of candidates: as a feature, and against references for tuning."""

from functools import partial
from pathlib import Path

import numpy as np

from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.neural.metric import NeuralMetric
from tutti.jobs.metrics.neural.scorer import Segment
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.neural.steps import note_cut, remember, score_shards, write_cut
from tutti.jobs.nbest import NBest, Span, spans
from tutti.jobs.parquet import join_tables
from tutti.jobs.reranking.columns import save_columns
from tutti.jobs.reranking.settings import FEATURES
from tutti.jobs.reranking.specs import NeuralFeature
from tutti.jobs.reranking.split_lines import Lines
from tutti.jobs.work import Work

SHARD_CHARACTERS = 100_000


def segments_of(lists: NBest, feature: NeuralFeature) -> list[Segment]:
    """For counting those that are cut. In MBR a candidate stands for its references."""
    pairs = zip(lists.owners.tolist(), lists.texts, strict=True)
    has_reference = feature.mbr and feature.model.reference != "unused"
    return [Segment(lists.sources[owner], text, text if has_reference else None) for owner, text in pairs]


def compute_feature(work: Work, *, feature: NeuralFeature, lists: Path) -> None:
    """Writes `features.parquet`, with a row for each candidate."""
    shards = work.map("score", partial(_feature, feature, lists), spans(lists, SHARD_CHARACTERS))
    note_cut(work, shards)
    join_tables([folder / FEATURES for folder in shards], work.folder / FEATURES)


def _feature(feature: NeuralFeature, path: Path, folder: Path, span: Span) -> None:
    lists = NBest.load(path, span.lists)
    save_columns(folder / FEATURES, feature.load()(lists) if span.lists else {})
    write_cut(folder, NeuralMetric(feature.model), segments_of(lists, feature))


def score_candidates(work: Work, *, model: NeuralModel, lists: Path, references: tuple[Path, ...]) -> None:
    """Writes `known.npz`, with which tuning needs no model."""
    import pyarrow.parquet as pq

    starts = pq.read_table(lists, columns=["joint"])["joint"].is_null().to_numpy()
    lines_before = np.cumsum(starts) - starts
    shards = [(span, int(lines_before[span.lists.start])) for span in spans(lists, SHARD_CHARACTERS)]
    score_shards(work, partial(_candidates, model, lists, references), shards)


def _candidates(
    model: NeuralModel, path: Path, references: tuple[Path, ...], folder: Path, shard: tuple[Span, int]
) -> None:
    span, first = shard
    lines = Lines(NBest.load(path, span.lists))
    own = [read_lines(reference)[first : first + len(lines.sources)] for reference in references]
    remember(model, folder, NeuralMetric(model).segments(lines.candidates(), own, lines.line_of, lines.sources)[0])
