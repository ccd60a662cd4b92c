"""From all that a search found to ranked lists of distinct texts, whichever engine searched."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, IdLists, Indices, offsets_of
from tutti.jobs.decoding.loops import SOUND, flaws
from tutti.jobs.errors import JobError
from tutti.jobs.nbest import NBest

Decode = Callable[[IdLists], list[str]]


class Candidates(NamedTuple):
    owners: Indices
    tokens: list[list[int]]
    """In the decoder's order, without EOS."""
    columns: dict[str, Floats]
    """With `score` and `truncated` among them."""

    def take(self, rows: Indices) -> "Candidates":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Candidates(self.owners[rows], [self.tokens[row] for row in rows.tolist()], columns)

    def followed_by(self, more: "Candidates") -> "Candidates":
        columns = {name: np.append(values, more.columns[name]) for name, values in self.columns.items()}
        return Candidates(np.append(self.owners, more.owners), self.tokens + more.tokens, columns)

    def lists(self, sources: Sequence[str], texts_of: Decode) -> NBest:
        """Of ranked candidates that spell one text, the first stays."""
        firsts: dict[tuple[int, str], int] = {}
        for row, found in enumerate(zip(self.owners.tolist(), texts_of(self.tokens), strict=True)):
            firsts.setdefault(found, row)
        kept = self.take(np.fromiter(firsts.values(), np.int64))
        offsets = offsets_of(np.bincount(kept.owners, minlength=len(sources)))
        return NBest(list(sources), [text for _, text in firsts], offsets, kept.columns, [None] * len(sources))


def ranked(
    find: Callable[[Indices, bool], Candidates],
    sources: IdLists,
    several: NDArray[np.bool_],
    decode: Decode | None,
    keep_all: bool = False,
) -> Candidates:
    """By sentence and score. A sentence gets only its best, unless it is marked in `several`.

    Flawed candidates stay only where there is no better one, or with `keep_all` come last. Without `decode`, a loop
    is no flaw. `find` searches some of the sentences, and if it is told to, repeats no n-gram.
    """

    def judge(found: Candidates) -> Indices:
        truncated = found.columns["truncated"] > 0
        if decode is None:
            return truncated.astype(np.int64)
        return flaws(found.tokens, truncated, lambda row: sources[found.owners[row]], decode)

    flawed = judge(found := find(np.arange(len(sources)), False))
    if len(np.unique(found.owners)) < len(sources):
        raise JobError("The search found no candidate, so a member's weights are probably not finite numbers.")
    if decode and flawed.any() and len(stuck := np.setdiff1d(found.owners, found.owners[flawed == SOUND])):
        flawed = judge(found := found.followed_by(find(stuck, True)))
    order = np.lexsort((-found.columns["score"], flawed, found.owners))
    owners, flawed = found.owners[order], flawed[order]
    is_best = np.diff(owners, prepend=-1) > 0
    as_good = keep_all | (flawed == flawed[is_best][owners])
    return found.take(order[is_best | (as_good & several[owners])])
