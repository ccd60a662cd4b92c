"""Training fast_align (Dyer et al. 2013) in both directions, through Thot."""

import math
import shutil
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from thot.alignment import FastAlignModel

from tutti.jobs.alignment.aligner import NULL, UNKNOWN, Aligner, Direction, indexed
from tutti.jobs.alignment.settings import SmtSettings
from tutti.jobs.arrays import offsets_of
from tutti.jobs.data.corpus import Languages, sample, shards_of
from tutti.jobs.data.settings import SIDES, Side
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.words import lowercase_words
from tutti.jobs.files import read_json, write_json
from tutti.jobs.work import SUMMARY, Work

SMALLEST = 1e-5
"""Smaller probabilities are left out of the tables."""

Sample = Callable[[], dict[Side, list[str]]]


def train(work: Work, *, corpora: tuple[Path, ...], settings: SmtSettings) -> None:
    shards = shards_of(*corpora)
    text = partial(sample, shards, settings.sample_megabytes << 20)
    model = train_aligner(work, text, shards[0].languages, iterations=settings.iterations)
    shutil.copytree(model, work.folder / "model", dirs_exist_ok=True)
    words = {side: len(ids) for side, ids in Aligner.load(model).ids.items()}
    write_json(work.folder / SUMMARY, {"words": words})


def train_aligner(work: Work, read: Sample, languages: Languages, min_count: int = 1, iterations: int = 5) -> Path:
    """Returns a folder in the scratch space, which `Aligner.load` reads. Rarer words than `min_count` count as one."""
    [text] = work.map("words", partial(_index, languages=languages, min_count=min_count), [read])
    directions = work.map("fast-align", partial(_train, text=text, iterations=iterations), [SIDES, SIDES[::-1]])
    [model] = work.map("aligner", _gather, [[text / "words.json", *(next(folder.iterdir()) for folder in directions)]])
    return model


def _index(folder: Path, read: Sample, languages: Languages, min_count: int) -> None:
    words = {}
    for side, lines in read().items():
        sentences = lowercase_words(lines, languages[side])
        counts = Counter(chain.from_iterable(sentences))
        words[side] = [word for word, count in counts.items() if count >= min_count]
        indexed(sentences, {word: index for index, word in enumerate(words[side], UNKNOWN + 1)}).save(folder / side)
    write_json(folder / "words.json", {"languages": languages, "words": words})


def _train(folder: Path, sides: tuple[Side, Side], text: Path, iterations: int) -> None:
    model = FastAlignModel()
    given, generated = (Sentences.load(text / side) for side in sides)
    for row in range(len(given)):
        model.add_sentence_pair(list(map(str, given[row].tolist())), list(map(str, generated[row].tolist())))
    model.start_training()
    for _ in range(iterations):
        model.train()
    model.end_training()
    size = len(read_json(text / "words.json")["words"][sides[0]]) + UNKNOWN + 1
    _exported(model, size).save(folder / f"{sides[0]}.npz")


def _exported(model: FastAlignModel, size: int) -> Direction:
    """Thot's table as arrays, under our own ids, which it knows as words."""
    words = [model.get_trg_word(index) for index in range(model.trg_vocab_size)]
    ours = [int(word) if word.isdigit() else UNKNOWN for word in words]
    rows = []
    for word in ("NULL" if index == NULL else str(index) for index in range(size)):
        known = model.src_word_exists(word)
        entries = model.get_translations(model.get_src_word_index(word), SMALLEST) if known else []
        rows.append(np.array(sorted((ours[index], p) for index, p in entries)).reshape(-1, 2))
    table = np.concatenate(rows)
    # In a sentence pair of two words each, the prior falls by half the tension from the diagonal to the other cell.
    tension = 2 * math.log(model.alignment_prob(1, 2, 2, 1) / model.alignment_prob(1, 2, 2, 2))
    offsets = offsets_of([len(row) for row in rows])
    return Direction(
        offsets, table[:, 0].astype(np.int32), table[:, 1].astype(np.float32), tension, model.fast_align_p0
    )


def _gather(folder: Path, files: list[Path]) -> None:
    for file in files:
        shutil.copy(file, folder)
