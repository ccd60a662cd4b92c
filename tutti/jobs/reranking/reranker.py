"""The job that applies tuned weights to stored lists."""

from functools import partial
from pathlib import Path

from tutti.jobs.lines import write_lines
from tutti.jobs.nbest import NBEST, TRANSLATIONS, NBest, Span, join_outputs, spans
from tutti.jobs.reranking.columns import SHARD_CHARACTERS, load_with_features
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.work import Work


def rerank(work: Work, *, lists: Path, features: tuple[Path, ...], weights: Path, count: int) -> None:
    """Writes `translations.txt` and, above a count of one, `nbest.parquet`."""
    shards = work.map("select", partial(_select, lists, features, weights, count), spans(lists, SHARD_CHARACTERS))
    join_outputs(shards, work.folder, count)


def _select(lists: Path, features: tuple[Path, ...], weights: Path, count: int, folder: Path, span: Span) -> None:
    write_output(folder, reranked(load_with_features(lists, features, span), Weights.load(weights)), count)


def write_output(folder: Path, lists: NBest, count: int) -> None:
    write_lines(folder / TRANSLATIONS, lists.translations())
    if count > 1:
        lists.top(count).save(folder / NBEST)
