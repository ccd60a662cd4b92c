"""From logits to the next beam in one visit, without writing a log probability for the tokens that stand no chance."""

from typing import Any

import numpy as np
from numba import njit

from tutti.jobs.simd import LANES, exceeds, load, softmax_terms, spread


@njit(cache=True, nogil=True, error_model="numpy")
def offer(logits: Any, first: int, mixture: Any, rows: Any, allowed: Any, room: Any, best: Any) -> None:
    """Let the extensions of some rows displace the worst of `best`, in the first `room[sentence]` places.

    `logits` is [members, rows from `first` on, vocabulary], filled up with -inf. `rows` is the owners, log
    probabilities and rules of those rows, and `best` the arrays of `Extensions`.
    """
    weights, geometric = mixture
    owners, logprobs, rules = rows
    best_logprobs, parents, tokens, best_members = best
    members, _, size = logits.shape
    norms, scores = np.empty(members, np.float32), np.empty(members, np.float32)
    for row, owner in enumerate(owners):
        for member in range(members):
            peak, mass = softmax_terms(logits[member], row, size, False)
            norms[member] = peak + np.log(mass)
        worst = _lowest(best_logprobs, owner, room[owner])
        for start in range(0, size, LANES):
            # No mean is above the highest of its terms, so some member alone must clear the bar.
            bar, hopeful = best_logprobs[owner, worst] - logprobs[row], False
            for member in range(members):
                hopeful |= exceeds(load(logits, (member, row, start)), spread(bar + norms[member]))
            if not hopeful:
                continue
            for token in range(start, min(start + LANES, allowed.shape[1])):
                highest = np.float32(-np.inf)
                for member in range(members):
                    scores[member] = logits[member, row, token] - norms[member]
                    highest = max(highest, scores[member])
                if highest <= bar or not allowed[rules[row], token]:
                    continue
                logprob = logprobs[row] + (highest if members == 1 else _mean(scores, highest, weights, geometric))
                if logprob > best_logprobs[owner, worst]:
                    best_logprobs[owner, worst], parents[owner, worst], tokens[owner, worst] = (
                        logprob,
                        first + row,
                        token,
                    )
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
def _mean(scores: Any, highest: Any, weights: Any, geometric: bool) -> Any:
    mean = np.float32(0)
    for member in range(len(scores)):
        mean += weights[member] * (scores[member] if geometric else np.exp(scores[member] - highest))
    return mean if geometric else highest + np.log(mean)
