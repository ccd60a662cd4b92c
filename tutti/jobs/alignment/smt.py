"""A word-based statistical model as a reranking feature."""

from dataclasses import dataclass

import numpy as np

from tutti.jobs.alignment.aligner import Aligner, Links
from tutti.jobs.arrays import Floats
from tutti.jobs.nbest import NBest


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
