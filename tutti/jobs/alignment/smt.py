"""A word-based statistical model as a reranking feature."""

import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tutti.jobs.alignment.aligner import Aligner, Links
from tutti.jobs.alignment.settings import SmtSettings
from tutti.jobs.alignment.training import train_aligner
from tutti.jobs.arrays import Floats
from tutti.jobs.data.corpus import sample, shards_of
from tutti.jobs.files import write_json
from tutti.jobs.nbest import NBest
from tutti.jobs.work import SUMMARY, Work


def train(work: Work, *, corpora: tuple[Path, ...], settings: SmtSettings) -> None:
    shards = shards_of(*corpora)
    text = partial(sample, shards, settings.sample_megabytes << 20)
    model = train_aligner(work, text, shards[0].languages, iterations=settings.iterations)
    shutil.copytree(model, work.folder / "model", dirs_exist_ok=True)
    words = {side: len(ids) for side, ids in Aligner.load(model).ids.items()}
    write_json(work.folder / SUMMARY, {"words": words})


@dataclass(frozen=True)
class SmtFeature:
    aligner: Aligner

    def __call__(self, lists: NBest) -> dict[str, Floats]:
        alignments = self.aligner.align([lists.sources[owner] for owner in lists.owners.tolist()], lists.texts)
        source, target = alignments.source, alignments.target
        forward = target.total(target.logprobs)
        return {
            "logprob": forward,
            "per_token": forward / np.maximum(target.words.lengths, 1),
            "backward": source.total(source.logprobs),
            "distortion": _distortion(target),
            "untranslated": source.total(~source.aligned),
        }


def _distortion(target: Links) -> Floats:
    """As in Moses: how far the source position jumps, beyond one step on, from each aligned word to the next."""
    linked = np.flatnonzero(target.aligned)
    owners, positions = target.owners[linked], target.partners[linked]
    jumps = np.abs(np.diff(positions) - 1) * (np.diff(owners) == 0)
    return np.bincount(owners[1:], jumps, len(target.words)).astype(np.float64)
