"""From logits to the next beam in one visit, without writing a log probability for the tokens that stand no chance."""

from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, exceeds, load, spread
from tutti.jobs.kernels.softmax import softmax_terms


@kernel()
def offer(logits: Any, first: int, rows: Any, listed: Any, mixture: Any, allowed: Any, room: Any, best: Any) -> None:
    """Let the extensions of some rows displace the worst of `best`, in the first `room[sentence]` places.

    `logits` is [members, rows from `first` on, tokens], followed by -inf. Its columns are the tokens `listed` for the
    row's sentence, or with None the whole vocabulary. `rows` and `best` hold the arrays of `Rows` and `Extensions`.
    """
    owners, logprobs, rules = rows
    best_logprobs, parents, tokens, best_members = best
    members = len(logits)
    norms, scores = np.empty(members, np.float32), np.empty(members, np.float32)
    for row, owner in enumerate(owners):
        size = allowed.shape[1] if listed is None else listed[1][owner + 1] - listed[1][owner]
        for member in range(members):
            peak, mass = softmax_terms(logits[member], row, size, False)
            norms[member] = peak + np.log(mass)
        worst, rule = _lowest(best_logprobs, owner, room[owner]), np.uintp(rules[row])
        for start in range(0, size, LANES):
            # No mean is above the highest of its terms, so some member alone must clear the bar.
            bar, hopeful = best_logprobs[owner, worst] - logprobs[row], False
            for member in range(members):
                hopeful |= exceeds(load(logits, (member, row, start)), spread(bar + norms[member]))
            for column in range(start, min(start + LANES, size) if hopeful else start):
                token = column if listed is None else listed[0][listed[1][owner] + column]
                if not allowed[rule, np.uintp(token)]:
                    continue
                highest = np.float32(-np.inf)
                for member in range(members):
                    scores[member] = logits[member, row, column] - norms[member]
                    highest = max(highest, scores[member])
                if highest <= bar:
                    continue
                logprob = logprobs[row] + (highest if members == 1 else _mean(scores, highest, mixture))
                if logprob > best_logprobs[owner, worst]:
                    place = owner, worst
                    best_logprobs[place], parents[place], tokens[place] = logprob, first + row, token
                    for member in range(members):
                        best_members[owner, worst, member] = scores[member]
                    worst = _lowest(best_logprobs, owner, room[owner])


@njit(inline="always")
def _lowest(values: Any, row: int, count: int) -> int:
    place, lowest = 0, values[row, 0]
    for other in range(1, count):
        if values[row, other] < lowest:
            place, lowest = other, values[row, other]
    return place


@njit(inline="always")
def _mean(scores: Any, highest: Any, mixture: Any) -> Any:
    weights, geometric = mixture
    mean = np.float32(0)
    for member in range(len(scores)):
        mean += weights[member] * (scores[member] if geometric else np.exp(scores[member] - highest))
    return mean if geometric else highest + np.log(mean)
