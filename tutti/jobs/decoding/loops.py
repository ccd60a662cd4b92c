"""Candidates that repeat themselves.

A model grows surer of a stretch with each repeat. So a loop that does end has a high log probability for each token and
wins under length normalisation, and the wider the beam, the more such loops it finds.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import IdLists, Indices

SOUND, TRUNCATED, LOOP = range(3)
"""A candidate's flaw, from none to the worst."""
LONGEST_STRETCH = 32
NEVER_TWICE = 3
"""A second search, for a sentence that had only flawed candidates, repeats no n-gram of this order."""


def flaws(
    candidates: IdLists,
    truncated: NDArray[np.bool_],
    source_of: Callable[[int], Sequence[int]],
    decode: Callable[[IdLists], list[str]],
) -> Indices:
    """A loop has some stretch three times in a row, or one token four times.

    One that ends is excused if the source repeats itself too, or if the stretch is part of a number.
    """
    found = np.where(truncated, TRUNCATED, SOUND)
    if stretches := _repeated(candidates, copies=3, fewest_tokens=4):
        stutters = _repeated(list(map(source_of, stretches)), copies=2, fewest_tokens=3)
        for place, (row, text) in enumerate(zip(stretches, decode(list(stretches.values())), strict=True)):
            if truncated[row] or not (place in stutters or text.strip(",.").isdigit()):
                found[row] = LOOP
    return found


def _repeated(sentences: IdLists, copies: int, fewest_tokens: int) -> dict[int, list[int]]:
    """By row, a stretch that comes so many times in a row."""
    # Each sentence ends in a number of its own, across which nothing can repeat.
    ids = np.fromiter(chain.from_iterable((*each, ~row) for row, each in enumerate(sentences)), np.int64)
    ends, stretches = np.flatnonzero(ids < 0), dict[int, list[int]]()
    for period in range(1, min(LONGEST_STRETCH, max(map(len, sentences), default=0) // copies) + 1):
        span = max(copies * period, fewest_tokens) - period
        equal = np.concatenate([[0], np.cumsum(ids[period:] == ids[:-period])])
        starts = np.flatnonzero(equal[span:] - equal[:-span] == span)
        for row, start in zip(np.searchsorted(ends, starts).tolist(), starts.tolist(), strict=True):
            if row not in stretches:
                stretches[row] = ids[start : start + period].tolist()
    return stretches
