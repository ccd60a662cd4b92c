"""The jobs that score a set with a neural metric. Their shards run on GPUs, where there are any."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import cast

import numpy as np

from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.base import count_references
from tutti.jobs.metrics.neural import memory
from tutti.jobs.metrics.neural.metric import NeuralMetric, signature
from tutti.jobs.metrics.neural.scorer import Segment
from tutti.jobs.metrics.neural.specs import KNOWN, NeuralModel
from tutti.jobs.metrics.scoring import Scores
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.work import SUMMARY, Work

STATISTICS, CUT = "statistics.npy", "cut.json"
SHARD_SEGMENTS = 500


def embed(work: Work, *, model: NeuralModel, texts: tuple[Path, ...]) -> None:
    """Writes `known.npz`: the embeddings of a set's source and references, which all systems share."""
    distinct = dict.fromkeys(line.strip() for path in texts for line in read_lines(path))
    shards = work.map("embed", partial(_embed, model), batched(distinct, SHARD_SEGMENTS))
    memory.join([folder / KNOWN for folder in shards], work.folder / KNOWN)


def _embed(model: NeuralModel, folder: Path, texts: Sequence[str]) -> None:
    from tutti.jobs.metrics.neural.encoder import EmbeddingScorer

    memory.write(folder / KNOWN, texts, cast(EmbeddingScorer, NeuralMetric(model).scorer).embed(texts))


def score(work: Work, *, model: NeuralModel, translations: Path, source: Path, references: tuple[Path, ...]) -> None:
    """Writes `statistics.npy` and `summary.json`."""
    arguments = read_lines(translations), list(map(read_lines, references)), None, read_lines(source)
    segments, _ = NeuralMetric(model).segments(*arguments)
    cut = score_shards(work, partial(remember, model), batched(segments, SHARD_SEGMENTS))
    known = NeuralMetric(model.model_copy(update={"scores": work.folder / KNOWN}))
    np.save(work.folder / STATISTICS, known.statistics(*arguments))
    write_json(work.folder / SUMMARY, {"cut": cut, "reference_count": count_references(arguments[1])})


def score_shards[Item](work: Work, shard: Callable[[Path, Item], None], items: Iterable[Item]) -> int:
    """Joins what `remember` leaves of each shard into `known.npz`, and returns how many segments were cut."""
    shards = work.map("score", shard, items)
    memory.join([folder / KNOWN for folder in shards], work.folder / KNOWN)
    return note_cut(work, shards)


def remember(model: NeuralModel, folder: Path, segments: Sequence[Segment]) -> None:
    measure = NeuralMetric(model)
    memory.write(folder / KNOWN, segments, measure.scores(segments))
    write_cut(folder, measure, segments)


def write_cut(folder: Path, measure: NeuralMetric, segments: Sequence[Segment]) -> None:
    write_json(folder / CUT, [measure.count_cut(segments), len(segments)])


def note_cut(work: Work, shards: Sequence[Path]) -> int:
    cut, total = np.sum([[0, 0], *(read_json(folder / CUT) for folder in shards)], axis=0).tolist()
    if cut:
        work.note(cut_warning(cut, total))
    return int(cut)


def cut_warning(cut: int, total: int) -> str:
    return f"{cut:,} of {total:,} segments are longer than the metric's encoder can read, and were cut."


def join(work: Work, *, strings: Path | None, neural: list[tuple[str, Path, str]], settings: MetricSettings) -> None:
    """Writes what scoring with string metrics does, with more metrics: each as its name, its step and its origin."""
    scores, cut = Scores.load(strings) if strings else Scores(settings, 0, {}), {}
    for name, folder, origin in neural:
        summary = read_json(folder / SUMMARY)
        scores.statistics[name] = np.load(folder / STATISTICS)
        scores.signatures[name] = signature(origin, summary["reference_count"])
        cut[f"{name}_cut"] = summary["cut"]
    scores.save(work.folder, **cut)
