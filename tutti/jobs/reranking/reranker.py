"""The job that applies tuned weights to stored lists."""

from functools import partial
from pathlib import Path

from tutti.jobs.lines import write_lines
from tutti.jobs.nbest import NBEST, TRANSLATIONS, NBest
from tutti.jobs.reranking.columns import load_with_features
from tutti.jobs.reranking.features import SHARD_CHARACTERS
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.weights import Weights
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
