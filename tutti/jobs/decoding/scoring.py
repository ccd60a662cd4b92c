"""Forced scoring: the log probability of given candidates under one member."""

from collections.abc import Sequence
from itertools import batched, groupby, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from tutti.jobs.arrays import Floats, IdLists, offsets_of
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.errors import JobError
from tutti.jobs.models.batching import map_batches
from tutti.jobs.models.devices.choice import resident
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.models.memory import in_halves
from tutti.jobs.nbest import NBest
from tutti.jobs.shipping.placement import by_unit


class Scorer:
    """A member or a neural LM as a feature."""

    def __init__(self, member: Member, fast: bool = False, back: bool = False) -> None:
        """With `back`, a member that has learnt both directions serves as a target-to-source one."""
        if back and member.back_tag is None:
            raise JobError("This member did not learn target to source. Train it with `both_directions: true`.")
        self.member, self.budget = member.frozen(fast), member.device.search_tokens(member.cache_width)
        self.back_tag = member.back_tag if back else None

    def __call__(self, lists: NBest) -> dict[str, Floats]:
        """A target-to-source member gives the probability of the source, and `per_token` counts the source's tokens."""
        member = self.member
        if self.back_tag is not None:
            sources = member.source.encode(lists.sources)
            given = [[self.back_tag, *ids] for ids in member.target.encode(lists.texts)]
            scored = [[sources[owner]] for owner in lists.owners.tolist()]
        elif member.direction == "target-to-source":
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
        pieces, sizes, flat = [], [], [ids for each in lists for ids in each]
        offsets, logprobs = offsets_of([len(each) for each in lists]).tolist(), np.empty(len(flat))
        for owner, (source, candidates) in enumerate(zip(sources, lists, strict=True)):
            longest = max(map(len, candidates), default=0) + 1
            for rows in batched(range(offsets[owner], offsets[owner + 1]), max(1, self.budget // longest)):
                pieces.append((owner, rows))
                sizes.append(len(source) + 1 + longest * len(rows))

        def score(pairs: list[tuple[int, int]]) -> None:
            """Each is a piece and one of its rows."""
            groups = [(piece, [flat[row] for _, row in own]) for piece, own in groupby(pairs, itemgetter(0))]
            given, scored = [sources[pieces[piece][0]] for piece, _ in groups], [each for _, each in groups]
            logprobs[[row for _, row in pairs]] = self.member.log_probabilities(given, scored).cpu().numpy()

        def run(batch: list[int]) -> None:
            in_halves(score, [(piece, row) for piece in batch for row in pieces[piece][1]])

        map_batches(run, sizes, self.budget, self.member.device, half=True)
        return logprobs


def unit_log_probabilities(
    member: Member, sources: Sequence[str], translations: Sequence[Sequence[str]], budget: int, half: bool
) -> list[Floats]:
    """Under a frozen member, for each of the pieces of text, such as words, that make up each translation."""
    given, wanted = member.source.encode(sources), member.target_ids(["".join(units) for units in translations])

    def run(batch: list[int]) -> list[tuple[int, Floats]]:
        targets = Sentences.of([wanted[index] for index in batch])
        states = member.force(Sentences.of([given[index] for index in batch]), targets)
        rows = np.delete(np.arange(len(states)), np.cumsum(targets.lengths + 1) - 1)
        terms = member.device.log_probabilities(
            states, member.output, member.target.size, rows, targets.ids.astype(np.int64), 1
        )
        return list(zip(batch, np.split(terms.float().cpu().numpy(), targets.offsets[1:-1]), strict=True))

    sizes = [len(source) + len(target) + 2 for source, target in zip(given, wanted, strict=True)]
    by_token = dict(pair for found in map_batches(run, sizes, budget, member.device, half) for pair in found)
    order = -1 if member.direction == "right-to-left" else 1
    return [by_unit(by_token[index][::order], units, member.target.encode) for index, units in enumerate(translations)]


@resident
def load_scorer(member: Path, fast: bool, back: bool) -> Scorer:
    return Scorer(load_member(member), fast, back)
