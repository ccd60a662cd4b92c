"""Keeping what is scored apart from what is learnt: holdouts, and the overlap of a set with training text."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

from tutti.jobs.data.corpus import TextShard, shards_of
from tutti.jobs.data.reading import write_set
from tutti.jobs.data.words import Fingerprints, fingerprints
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.work import SUMMARY, Work


def set_fingerprints(sets: Iterable[Path]) -> Fingerprints:
    """Of every line on any side of these sets."""
    return fingerprints([line for folder in sets for file in folder.glob("*.txt") for line in read_lines(file)])


def hold_out(work: Work, *, corpus: Path, size: int, seed: int, apart_from: tuple[Path, ...]) -> None:
    """The pairs whose sources have the lowest hashes, one for each source.

    More text can only lower the highest hash that gets in, so a line that was left for training never gets in later.
    """
    taken = fingerprints([line for folder in apart_from for line in read_lines(folder / "source.txt")], seed)
    lowest: dict[int, list[str]] = {}
    folders = work.map("lowest", partial(_lowest, size=size, seed=seed, taken=taken), shards_of(corpus))
    for key, *pair in sorted(item for folder in folders for item in read_json(folder / "lowest.json")):
        lowest.setdefault(key, pair)
    if len(lowest) <= size:
        found = f"only {len(lowest)} distinct source lines that no other set has"
        raise InputError(f"A holdout of {size} would leave nothing to train on: `train` has {found}. Make it smaller.")
    write_set(work.folder, list(zip(*list(lowest.values())[:size], strict=True)))


def _lowest(folder: Path, shard: TextShard, size: int, seed: int, taken: Fingerprints) -> None:
    sources, targets = shard.read("source"), shard.read("target")
    keys = fingerprints(sources, seed)
    usable = np.array(
        [bool(source.strip() and target.strip()) for source, target in zip(sources, targets, strict=True)]
    )
    usable &= ~np.isin(keys, taken)
    highest = np.unique(keys[usable])[: size + 1].max(initial=0)
    rows = np.flatnonzero(usable & (keys <= highest))
    write_json(folder / "lowest.json", sorted({(int(keys[row]), sources[row], targets[row]) for row in rows}))


def find_unseen(work: Work, *, lines: Path, corpora: tuple[Path, ...]) -> None:
    """Which lines of a set match no training line, on any side."""
    sides = np.stack([fingerprints(read_lines(file)) for file in lines.glob("*.txt")])
    folders = work.map("match", partial(_match, sides=sides), shards_of(*corpora))
    seen = np.any([np.load(folder / "seen.npy") for folder in folders], axis=0)
    write_json(work.folder / "unseen.json", np.flatnonzero(~seen).tolist())
    write_json(work.folder / SUMMARY, {"lines": len(seen), "seen": int(seen.sum())})


def _match(folder: Path, shard: TextShard, sides: Fingerprints) -> None:
    training = np.concatenate([fingerprints(shard.read(side)) for side in shard.languages])
    np.save(folder / "seen.npy", np.isin(sides, training).any(axis=0))
