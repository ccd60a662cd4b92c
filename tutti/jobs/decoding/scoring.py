"""Forced scoring: the log probability of given candidates under one member."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from tutti.jobs.arrays import Floats, IdLists
from tutti.jobs.decoding.batching import map_batches
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.nbest import NBest


class Scorer:
    """A member or a neural LM as a feature."""

    def __init__(self, member: Member, fast: bool = False) -> None:
        self.member, self.budget = member.frozen(fast), member.device.search_tokens(member.cache_width)

    def __call__(self, lists: NBest) -> dict[str, Floats]:
        """A target-to-source member gives the probability of the source, and `per_token` counts the source's tokens."""
        member = self.member
        if member.direction == "target-to-source":
            sources = member.target_ids(lists.sources)
            given, scored = member.source.encode(lists.texts), [[sources[owner]] for owner in lists.owners.tolist()]
        else:
            texts = member.target_ids(lists.texts)
            given = member.source.encode(lists.sources)
            scored = [texts[start:end] for start, end in pairwise(lists.offsets.tolist())]
        logprobs = self.score(given, scored)
        return {"logprob": logprobs, "per_token": logprobs / [len(ids) + 1 for each in scored for ids in each]}

    def score(self, sources: IdLists, lists: Sequence[IdLists]) -> Floats:
        """`Member.log_probabilities` in batches. A list that outgrows the budget is scored in several pieces."""
        pieces, sizes = [], []
        for source, candidates in zip(sources, lists, strict=True):
            longest = max(map(len, candidates), default=0) + 1
            most = max(1, self.budget // longest)
            for start in range(0, len(candidates), most):
                pieces.append((source, candidates[start : start + most]))
                sizes.append(len(source) + 1 + longest * len(pieces[-1][1]))
        starts = np.cumsum([0, *(len(candidates) for _, candidates in pieces)])
        logprobs = np.empty(starts[-1])

        def run(batch: list[int]) -> None:
            given, scored = zip(*(pieces[index] for index in batch), strict=True)
            rows = [row for index in batch for row in range(starts[index], starts[index + 1])]
            logprobs[rows] = self.member.log_probabilities(given, scored).cpu().numpy()

        map_batches(run, sizes, self.budget, self.member.device, half=True)
        return logprobs


@lru_cache(maxsize=1)
def load_scorer(member: Path, fast: bool) -> Scorer:
    """A worker keeps the model of its last shard."""
    return Scorer(load_member(member), fast)
