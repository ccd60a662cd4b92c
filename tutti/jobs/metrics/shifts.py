"""Tercom's greedy search for shifts, compiled. It makes every choice as sacreBLEU's `lib_ter` does.

A shift changes only a stretch of the hypothesis. With edit distances tabled from both ends, trying one costs the rows
of that stretch and no more.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Indices

MAX_SHIFT_SIZE = 10
MAX_SHIFT_DISTANCE = 50
MAX_SHIFT_CANDIDATES = 1000
BEAM_WIDTH = 25
FAR = 1 << 28


def compiled[F: Callable[..., object]](function: F) -> F:
    # Nothing here allocates, and counting references to the arrays would take longer than the search itself.
    options: dict[str, Any] = {"cache": True, "nogil": True, "_nrt": False, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(**options)(function))


class Table(NamedTuple):
    """Levenshtein distances between prefixes of `words` and of `reference`, in a band round the diagonal."""

    words: Indices
    reference: Indices
    low: Indices
    high: Indices
    """Row `i` holds the columns from `low[i]` up to `high[i]`, and `FAR` in the others."""
    costs: NDArray[np.int32]


class Alignment(NamedTuple):
    partners: Indices
    """For each reference word, the hypothesis word that it is aligned to, or else comes after."""
    wrong: Indices
    reference_wrong: Indices


def edit_counts(ids: Indices, offsets: Indices, texts: Indices, references: Indices) -> Indices:
    """Shifts, insertions, deletions and substitutions for each pair of rows, where row i is `offsets[i:i + 2]`."""
    lengths = np.diff(offsets)
    n, m = lengths[texts].max(initial=0) + 1, lengths[references].max(initial=0) + 1

    def empty(size: int) -> Indices:
        return np.empty(size, np.int64)

    def table() -> Table:
        return Table(empty(n), empty(m), empty(n), empty(n), np.empty((n, m), np.int32))

    counts, alignment = empty(len(texts)), Alignment(empty(m), empty(n), empty(m))
    _count_all(ids, offsets, texts, references, table(), table(), table(), alignment, counts)
    return counts


@compiled
def _count_all(
    ids: Indices,
    offsets: Indices,
    texts: Indices,
    references: Indices,
    forward: Table,
    backward: Table,
    trial: Table,
    alignment: Alignment,
    counts: Indices,
) -> None:
    for pair in range(len(counts)):
        text, reference = offsets[texts[pair]], offsets[references[pair]]
        n, m = offsets[texts[pair] + 1] - text, offsets[references[pair] + 1] - reference
        for i in range(n):
            forward.words[i] = ids[text + i]
        for j in range(m):
            forward.reference[j] = trial.reference[j] = backward.reference[m - 1 - j] = ids[reference + j]
        counts[pair] = _count(forward, backward, trial, alignment, n, m) if n and m else n + m


@compiled
def _count(forward: Table, backward: Table, trial: Table, alignment: Alignment, n: int, m: int) -> int:
    """Make the best shift until none helps. `backward` is `forward` mirrored, and `trial` is for shifts on trial."""
    _clear(forward, backward, trial, n, m)
    shifts = tried = first = 0
    while True:
        _fill(forward, first, n)
        _align(forward, alignment, n, m)
        tried, gain, first, pivot, last = _best_shift(forward, backward, trial, alignment, n, m, tried)
        if gain <= 0 or tried >= MAX_SHIFT_CANDIDATES:
            return shifts + int(forward.costs[n, m])
        _rotate(forward.words, trial.words, first, pivot, last)
        for i in range(first, last):
            forward.words[i] = trial.words[i]
        shifts += 1


@compiled
def _clear(forward: Table, backward: Table, trial: Table, n: int, m: int) -> None:
    ratio = m / n
    width = math.ceil(ratio / 2 + BEAM_WIDTH) if ratio / 2 > BEAM_WIDTH else BEAM_WIDTH
    for i in range(n + 1):
        diagonal = math.floor(i * ratio)
        low, high = max(0, diagonal - width), min(m + 1, diagonal + width) if 0 < i < n else m + 1
        forward.low[i], forward.high[i] = trial.low[i], trial.high[i] = low, high
        backward.low[n - i], backward.high[n - i] = m + 1 - high, m + 1 - low
        if high - low <= m:
            for j in range(m + 1):
                forward.costs[i, j] = trial.costs[i, j] = backward.costs[n - i, j] = FAR
    for j in range(m + 1):
        forward.costs[0, j] = j
    for j in range(backward.high[0]):
        backward.costs[0, j] = j


@compiled
def _fill(table: Table, first: int, last: int) -> None:
    """The rows after `first`, up to and with `last`."""
    for i in range(first, last):
        above, row, word, low = table.costs[i], table.costs[i + 1], table.words[i], table.low[i + 1]
        cost = FAR
        if low == 0:
            row[0] = cost = above[0] + 1
        # Unsigned indices spare numba its test for negative ones.
        for j in range(np.uint64(max(low, 1) - 1), np.uint64(table.high[i + 1] - 1)):
            after = j + np.uint64(1)
            row[after] = cost = min(min(above[j] + (word != table.reference[j]), above[after] + 1), cost + 1)


@compiled
def _align(table: Table, alignment: Alignment, i: int, j: int) -> None:
    """Trace the cheapest path back. Of equal ones, take a match or substitution first, then a spare hypothesis word."""
    costs = table.costs
    while i or j:
        differ = table.words[i - 1] != table.reference[j - 1]
        if i and j and costs[i, j] == costs[i - 1, j - 1] + differ:
            i, j = i - 1, j - 1
            alignment.partners[j], alignment.wrong[i], alignment.reference_wrong[j] = i, differ, differ
        elif i and costs[i, j] == costs[i - 1, j] + 1:
            i -= 1
            alignment.wrong[i] = True
        else:
            j -= 1
            alignment.partners[j], alignment.reference_wrong[j] = i - 1, True


@compiled
def _best_shift(
    forward: Table, backward: Table, trial: Table, alignment: Alignment, n: int, m: int, tried: int
) -> tuple[int, int, int, int, int]:
    """The count of shifts tried so far, then the best one's gain and its stretch as `_rotate` takes it."""
    best, stretch, mirrored = (0, 0, 0, 0), (0, 0, 0), 0
    for start in range(n):
        for j in range(max(0, start - MAX_SHIFT_DISTANCE), min(m, start + MAX_SHIFT_DISTANCE + 1)):
            wrong = reference_wrong = 0
            for size in range(1, min(MAX_SHIFT_SIZE, n - start, m - j) + 1):
                if forward.words[start + size - 1] != forward.reference[j + size - 1]:
                    break
                wrong |= alignment.wrong[start + size - 1]
                reference_wrong |= alignment.reference_wrong[j + size - 1]
                if not wrong or not reference_wrong or start <= alignment.partners[j] < start + size:
                    continue
                target = -1
                for after in range(j - 1, j + size):
                    previous, target = target, alignment.partners[after] + 1 if after >= 0 else 0
                    if target == previous:
                        continue
                    if (tried := tried + 1) >= MAX_SHIFT_CANDIDATES:
                        return tried, 0, 0, 0, 0
                    first, pivot, last = _stretch(start, size, target, n)
                    mirrored = _mirror(forward, backward, mirrored, n - last, n)
                    gain = forward.costs[n, m] - _distance_after(forward, backward, trial, first, pivot, last, n, m)
                    if (gain, size, -start, -target) > best:
                        best, stretch = (gain, size, -start, -target), (first, pivot, last)
    return tried, best[0], stretch[0], stretch[1], stretch[2]


@compiled
def _stretch(start: int, size: int, target: int, n: int) -> tuple[int, int, int]:
    """Moving `size` words from `start` to `target` swaps two runs of words: where they start, meet and end."""
    if target < start:
        return target, start, start + size
    return start, start + size, target if target > start + size else min(target + size, n)


@compiled
def _rotate(words: Indices, shifted: Indices, first: int, pivot: int, last: int) -> None:
    for i in range(pivot, last):
        shifted[i - pivot + first] = words[i]
    for i in range(first, pivot):
        shifted[i + last - pivot] = words[i]


@compiled
def _mirror(forward: Table, backward: Table, filled: int, needed: int, n: int) -> int:
    """Fill `backward` only as far as it is needed, and return how far that now is."""
    for i in range(filled, needed):
        backward.words[i] = forward.words[n - 1 - i]
    _fill(backward, filled, needed)
    return max(filled, needed)


@compiled
def _distance_after(
    forward: Table, backward: Table, trial: Table, first: int, pivot: int, last: int, n: int, m: int
) -> int:
    _rotate(forward.words, trial.words, first, pivot, last)
    for j in range(trial.low[first], trial.high[first]):
        trial.costs[first, j] = forward.costs[first, j]
    _fill(trial, first, last)
    distance = FAR
    for j in range(trial.low[last], trial.high[last]):
        distance = min(distance, trial.costs[last, j] + backward.costs[n - last, m - j])
    return distance
