"""The jobs that learn a vocabulary and turn clean corpora into token arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from tutti.jobs.data.corpus import TextShard, sample, shards_of
from tutti.jobs.data.settings import SIDES, Side, VocabularySettings, WeightedCorpus
from tutti.jobs.data.tokens import BLOCK, Sentences
from tutti.jobs.data.vocabulary import TAG, Vocabulary
from tutti.jobs.files import write_json
from tutti.jobs.work import SUMMARY, Work

SAMPLE_BYTES = 32 << 20
"""Plenty for 32,000 pieces, and it bounds SentencePiece's time and memory."""


def learn_vocabulary(work: Work, *, corpus: Path, settings: VocabularySettings) -> None:
    shards = shards_of(corpus)
    lines, languages = sample(shards, SAMPLE_BYTES), shards[0].languages
    vocabulary = Vocabulary.learn(
        lines["source"], lines["target"], (languages["source"], languages["target"]), settings
    )
    vocabulary.save(work.folder)
    sizes = {"source": vocabulary.source.size, "target": vocabulary.target.size}
    if settings.size != "auto" and min(sizes.values()) < settings.size:
        reached = " and ".join(f"{size:,}" for size in dict.fromkeys(sizes.values()))
        work.note(f"The corpus is too small for {settings.size:,} pieces. The vocabulary was lowered to {reached}.")
    write_json(work.folder / SUMMARY, {"asked": settings.size, "joint": vocabulary.joint, "sizes": sizes})


def encode(work: Work, *, corpora: tuple[WeightedCorpus, ...], vocabulary: Path) -> None:
    encode_with(work, corpora, partial(_tokenizer, vocabulary))


def _tokenizer(vocabulary: Path, side: Side) -> Any:
    return getattr(Vocabulary.load(vocabulary), side)


def encode_with(work: Work, corpora: Sequence[WeightedCorpus], tokenizer_of: Callable[[Side], Any]) -> None:
    """Writes what `Tokens.load` reads."""
    shards = [(shard, corpus) for corpus in corpora for shard in shards_of(corpus.folder)]
    sides = [side for side in SIDES if all(side in shard.languages for shard, _ in shards)]
    items = [(shard, shard.part in corpus.tagged) for shard, corpus in shards]
    folders = work.map("encode", partial(_encode, sides=sides, tokenizer_of=tokenizer_of), items)
    tokens = {side: Sentences.merge([folder / side for folder in folders], work.folder / side) for side in sides}
    weights = np.array([corpus.weights[shard.part] for shard, corpus in shards], np.float32)
    weights = weights.repeat([shard.lines for shard, _ in shards])
    np.save(work.folder / "weights.npy", weights)
    write_json(work.folder / SUMMARY, {"lines": len(weights), "tokens": tokens})


def _encode(
    folder: Path, item: tuple[TextShard, bool], sides: Sequence[Side], tokenizer_of: Callable[[Side], Any]
) -> None:
    shard, tagged = item
    for side in sides:
        tokenizer = tokenizer_of(side)
        blocks = []
        for lines in batched(shard.read(side), BLOCK):
            ids = tokenizer.encode(lines)
            blocks.append(Sentences.of([[TAG, *line] for line in ids] if tagged and side == "source" else ids))
        Sentences.concatenate(blocks).save(folder / side)
