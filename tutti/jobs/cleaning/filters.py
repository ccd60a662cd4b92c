"""The rules that drop training pairs. Each looks only at the pairs that earlier rules have left."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from tutti.jobs.data.corpus import Languages, TextShard, sample
from tutti.jobs.data.settings import SIDES, FilterSettings, Side
from tutti.jobs.data.words import Fingerprints, count_words, fingerprints, tokenized
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.ngram.settings import MODEL
from tutti.jobs.work import Work

RULES = (
    "kept",
    "empty",
    "min_words",
    "max_words",
    "max_ratio",
    "held_out",
    "duplicates",
    "min_aligned",
    "drop_worst_perplexity",
    "min_score",
)
"""A pair's verdict is an index into these."""

SAMPLE_BYTES = 16 << 20
"""The text from which the aligner, or a pair of language models, learns. It bounds their memory."""
NEURAL_PAIRS = 2000
"""In a shard of a neural metric."""

Verdicts = NDArray[np.uint8]


@dataclass(frozen=True)
class JudgedShard:
    """A shard, and the file that holds the verdicts on its pairs so far."""

    shard: TextShard
    path: Path

    @property
    def verdicts(self) -> Verdicts:
        return np.asarray(np.load(self.path))

    @property
    def rows(self) -> NDArray[np.intp]:
        """The pairs that are left."""
        return np.flatnonzero(self.verdicts == 0)


def judge_each_pair(
    work: Work, shards: list[TextShard], settings: FilterSettings, held_out: Fingerprints
) -> list[JudgedShard]:
    """The rules that need no other pair."""
    folders = work.map("screen", partial(_judge_pairs, settings=settings, held_out=held_out), shards)
    return [JudgedShard(shard, folder / "verdicts.npy") for shard, folder in zip(shards, folders, strict=True)]


def _judge_pairs(folder: Path, shard: TextShard, settings: FilterSettings, held_out: Fingerprints) -> None:
    sides = [shard.read(side) for side in shard.languages]
    words = _lengths(sides, shard.languages, settings)
    fewest, most = words.min(axis=0), words.max(axis=0)
    failures = {
        "empty": fewest == 0,
        "min_words": fewest < settings.min_words,
        "max_words": most > (settings.max_words or np.inf),
        "max_ratio": most > (settings.max_ratio or np.inf) * np.maximum(fewest, 1),
    }
    if len(held_out):
        failures["held_out"] = np.any([np.isin(fingerprints(lines), held_out) for lines in sides], axis=0)
    verdicts = np.select(list(failures.values()), [RULES.index(rule) for rule in failures]).astype(np.uint8)
    np.save(folder / "verdicts.npy", verdicts)
    if settings.duplicates:
        pairs = ("\n".join(pair).encode() for pair in zip(*sides, strict=True))
        np.save(folder / "hashes.npy", np.fromiter(map(xxh3_64_intdigest, pairs), np.uint64)[verdicts == 0])


def _lengths(sides: list[list[str]], languages: Languages, settings: FilterSettings) -> NDArray[np.int64]:
    """Words, as [sides, pairs]. Finding them is slow, so characters stand in for them where no verdict would change."""
    lengths = np.array([np.fromiter(map(len, map(str.strip, lines)), np.int64, len(lines)) for lines in sides])
    harmless = 0 if settings.min_words > 1 or settings.max_ratio else settings.max_words or np.inf
    for row, lines, language in zip(lengths, sides, languages.values(), strict=True):
        doubtful = (row > harmless) & (lengths.min(axis=0) >= settings.min_words)
        if doubtful.any():
            row[doubtful] = count_words(list(compress(lines, doubtful.tolist())), language)
    return lengths


def drop_duplicates(work: Work, shards: list[JudgedShard], settings: FilterSettings) -> list[JudgedShard]:
    [folder] = work.map("duplicates", _duplicates, [shards])
    return _with_verdicts_in(shards, folder)


def _duplicates(folder: Path, shards: list[JudgedShard]) -> None:
    hashes = np.concatenate([np.load(shard.path.with_name("hashes.npy")) for shard in shards])
    repeated = np.ones(len(hashes), bool)
    repeated[np.unique(hashes, return_index=True)[1]] = False
    _write_verdicts(folder, shards, repeated, "duplicates")


def drop_unaligned(work: Work, shards: list[JudgedShard], settings: FilterSettings) -> list[JudgedShard]:
    from tutti.jobs.alignment.training import train_aligner

    aligner = train_aligner(work, partial(_sample, shards), shards[0].shard.languages, min_count=2)
    folders = work.map("align", partial(_aligned_ratios, model=aligner), shards)
    [folder] = work.map(
        "unaligned", partial(_below, shards=shards, least=settings.min_aligned, rule="min_aligned"), [folders]
    )
    return _with_verdicts_in(shards, folder)


def _aligned_ratios(folder: Path, judged: JudgedShard, model: Path) -> None:
    from tutti.jobs.alignment.aligner import Aligner

    sources, targets = (judged.shard.read(side, judged.rows) for side in judged.shard.languages)
    np.save(folder / "scores.npy", Aligner.load(model).align(sources, targets).aligned_ratio)


def _below(folder: Path, scored: list[Path], shards: list[JudgedShard], least: float, rule: str) -> None:
    _write_verdicts(folder, shards, _scores(scored) < least, rule)


def drop_unlikely(work: Work, shards: list[JudgedShard], settings: FilterSettings) -> list[JudgedShard]:
    """A model finds its own training text likely, noise included. So even rows are scored by a model of odd ones."""
    folds = list(product(shards[0].shard.languages, (0, 1)))
    models = work.map("language-models", partial(_fold_model, shards=shards), folds)
    folders = work.map("perplexity", partial(_cross_entropies, models=dict(zip(folds, models, strict=True))), shards)
    [folder] = work.map("unlikely", partial(_worst, shards=shards, share=settings.drop_worst_perplexity), [folders])
    return _with_verdicts_in(shards, folder)


def _fold_model(folder: Path, fold: tuple[Side, int], shards: list[JudgedShard]) -> None:
    from tutti.jobs.ngram.estimation import estimate

    side, parity = fold
    rows = [rows[rows % 2 != parity] for rows in (judged.rows for judged in shards)]
    lines = sample([judged.shard for judged in shards], SAMPLE_BYTES, rows)[side]
    estimate(Work(folder), lambda: [tokenized(["", *lines])], order=3)


def _cross_entropies(folder: Path, judged: JudgedShard, models: dict[tuple[Side, int], Path]) -> None:
    """The sum over both sides of the log of the perplexity."""
    from tutti.jobs.ngram.scoring import NgramModel

    rows = judged.rows
    scores = np.zeros(len(rows))
    for (side, parity), model in models.items():
        chosen = rows % 2 == parity
        lines = tokenized(judged.shard.read(side, rows[chosen]))
        logprobs, lengths = NgramModel.load(model / MODEL).score(lines)
        scores[chosen] -= logprobs / lengths
    np.save(folder / "scores.npy", scores)


def _worst(folder: Path, scored: list[Path], shards: list[JudgedShard], share: float) -> None:
    scores = _scores(scored)
    worst = np.zeros(len(scores), bool)
    worst[np.argsort(-scores, kind="stable")[: round(share * len(scores))]] = True
    _write_verdicts(folder, shards, worst, "drop_worst_perplexity")


def drop_low_scores(
    work: Work, shards: list[JudgedShard], model: NeuralModel, least: float, stage: str
) -> list[JudgedShard]:
    from tutti.jobs.metrics.neural.steps import note_cut

    parts = [(judged, start) for judged in shards for start in range(0, len(judged.rows), NEURAL_PAIRS)]
    folders = work.map(stage, partial(_neural_scores, model=model), parts)
    [folder] = work.map(f"{stage}-low", partial(_below, shards=shards, least=least, rule="min_score"), [folders])
    note_cut(work, folders)
    return _with_verdicts_in(shards, folder)


def _neural_scores(folder: Path, part: tuple[JudgedShard, int], model: NeuralModel) -> None:
    from tutti.jobs.metrics.neural.metric import NeuralMetric
    from tutti.jobs.metrics.neural.steps import write_cut

    (judged, start), measure = part, NeuralMetric(model)
    sources, targets = (judged.shard.read(side, judged.rows[start : start + NEURAL_PAIRS]) for side in SIDES)
    segments, _ = measure.segments(targets, (), None, sources)
    np.save(folder / "scores.npy", measure.scores(segments))
    write_cut(folder, measure, segments)


def _sample(shards: list[JudgedShard]) -> dict[Side, list[str]]:
    return sample([judged.shard for judged in shards], SAMPLE_BYTES, [judged.rows for judged in shards])


def _scores(folders: Sequence[Path]) -> NDArray[np.float64]:
    return np.concatenate([np.load(folder / "scores.npy") for folder in folders])


def _write_verdicts(folder: Path, shards: list[JudgedShard], failed: NDArray[np.bool_], rule: str) -> None:
    """Write new verdicts, given whether each remaining pair of the whole corpus fails `rule`."""
    for before, after in zip(shards, _with_verdicts_in(shards, folder), strict=True):
        verdicts, rows = before.verdicts, before.rows
        verdicts[rows[failed[: len(rows)]]] = RULES.index(rule)
        failed = failed[len(rows) :]
        np.save(after.path, verdicts)


def _with_verdicts_in(shards: list[JudgedShard], folder: Path) -> list[JudgedShard]:
    return [JudgedShard(judged.shard, folder / f"{index}.npy") for index, judged in enumerate(shards)]
