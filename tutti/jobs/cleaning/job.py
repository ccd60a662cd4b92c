"""The job that filters a corpus, and says what each rule dropped."""

from collections.abc import Iterator
from io import BytesIO
from itertools import compress
from pathlib import Path

import numpy as np

from tutti.jobs.cleaning.filters import (
    RULES,
    JudgedShard,
    drop_duplicates,
    drop_low_scores,
    drop_unaligned,
    drop_unlikely,
    judge_each_pair,
)
from tutti.jobs.data.corpus import shards_of, write_corpus
from tutti.jobs.data.leaks import set_fingerprints
from tutti.jobs.data.settings import FilterSettings
from tutti.jobs.errors import InputError
from tutti.jobs.files import write_json
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.work import SUMMARY, Work

EXAMPLES = 5


def clean(
    work: Work,
    *,
    corpus: Path,
    settings: FilterSettings,
    held_out: tuple[Path, ...],
    least_scores: tuple[tuple[NeuralModel, float], ...] = (),
) -> None:
    """`least_scores` is the filter's `min_score`, with each metric's model."""
    shards = judge_each_pair(work, shards_of(corpus), settings, set_fingerprints(held_out))
    languages = shards[0].shard.languages
    for wanted, rule in (
        (settings.duplicates, drop_duplicates),
        (settings.min_aligned and len(languages) == 2, drop_unaligned),
        (settings.drop_worst_perplexity, drop_unlikely),
    ):
        if wanted and _tally(shards)["kept"]:
            shards = rule(work, shards, settings)
    for index, (model, least) in enumerate(least_scores):
        if _tally(shards)["kept"]:
            shards = drop_low_scores(work, shards, model, least, f"neural{index}")
    dropped = _tally(shards)
    kept = dropped.pop("kept")
    losses = ", ".join(f"{count:,} by `{rule}`" for rule, count in dropped.items())
    if not kept:
        raise InputError(f"No training text is left after the rule `{list(dropped)[-1]}`. Dropped: {losses}.")
    if kept < sum(dropped.values()):
        work.note(f"The filter kept only {kept:,} lines. Dropped: {losses}.")
    write_corpus(work.folder, languages, _kept(work, shards))
    examples = {rule: _examples(shards, rule) for rule in dropped}
    summary = {"read": kept + sum(dropped.values()), "kept": kept, "dropped": dropped, "examples": examples}
    write_json(work.folder / SUMMARY, summary)


def _tally(shards: list[JudgedShard]) -> dict[str, int]:
    counts = np.sum([np.bincount(judged.verdicts, minlength=len(RULES)) for judged in shards], axis=0).tolist()
    return {rule: count for rule, count in zip(RULES, counts, strict=True) if count or rule == "kept"}


def _kept(work: Work, shards: list[JudgedShard]) -> Iterator[tuple[int, list[bytes]]]:
    for index, judged in enumerate(shards):
        work.progress(index, len(shards), "shards")
        shard, keep = judged.shard, (judged.verdicts == 0).tolist()
        yield shard.part, [b"".join(compress(BytesIO(shard.raw(side)), keep)) for side in shard.languages]


def _examples(shards: list[JudgedShard], rule: str) -> list[dict[str, str]]:
    """A few of the pairs that a rule dropped, from the shard where it dropped the most."""
    verdict = RULES.index(rule)
    judged = max(shards, key=lambda judged: np.count_nonzero(judged.verdicts == verdict))
    rows = np.flatnonzero(judged.verdicts == verdict)[:100]
    rows = rows[:: max(1, len(rows) // EXAMPLES)][:EXAMPLES]
    sides = {side: judged.shard.read(side, rows) for side in judged.shard.languages}
    return [{side: lines[index][:300] for side, lines in sides.items()} for index in range(len(rows))]
