"""Applying tuned weights: to stored lists as a job, and to new text as a system."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tutti.jobs.lines import write_lines
from tutti.jobs.nbest import NBEST, TRANSLATIONS, NBest
from tutti.jobs.reranking.features import SHARD_CHARACTERS, load_with_features, with_columns
from tutti.jobs.reranking.pooling import pooled
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.settings import Reranker, Weights
from tutti.jobs.work import Work


def rerank(work: Work, *, lists: Path, features: tuple[Path, ...], weights: Path, count: int) -> None:
    """Writes `translations.txt` and, above a count of one, `nbest.parquet`."""
    candidates, tuned = load_with_features(lists, features), Weights.model_validate_json(weights.read_bytes())
    if tuned.utility is None:
        write_output(work.folder, reranked(candidates, tuned), count)
    else:  # Comparing all pairs is worth spreading over workers.
        folders = work.map("select", partial(_select, tuned, count), candidates.shards(SHARD_CHARACTERS))
        write_output(work.folder, NBest.concatenate([NBest.load(folder / NBEST) for folder in folders]), count)


def _select(weights: Weights, count: int, folder: Path, lists: NBest) -> None:
    reranked(lists, weights).top(count).save(folder / NBEST)


def write_output(folder: Path, lists: NBest, count: int) -> None:
    write_lines(folder / TRANSLATIONS, lists.translations())
    if count > 1:
        lists.top(count).save(folder / NBEST)


class RerankingTranslator:
    """Makes the calls that the steps of a reranker make, one after the other."""

    def __init__(self, spec: Reranker) -> None:
        self.systems = [[(search.system.load(), search.count) for search in searches] for searches in spec.systems]
        self.features = [feature.load() for feature in spec.features]
        self.weights = Weights.model_validate_json(spec.weights.read_bytes())

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """The best `count` of as many candidates as the weights were tuned on."""
        if not sources:
            return NBest.of([])
        lists = pooled([[system.nbest(sources, size) for system, size in searches] for searches in self.systems])
        return reranked(with_columns(lists, [feature(lists) for feature in self.features]), self.weights).top(count)
