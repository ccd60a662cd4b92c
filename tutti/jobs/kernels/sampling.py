"""From one member's logits to sampled tokens, while a row is in the cache."""

from typing import Any

import numpy as np

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, exceeds, load, spread, store
from tutti.jobs.kernels.softmax import softmax_terms


@kernel()
def draw(logits: Any, masks: Any, rules: Any, quantiles: Any, shaping: Any, tokens: Any, logprobs: Any) -> None:
    """Fill `tokens` and `logprobs` [rows, width] with the tokens at `quantiles` [rows, width] of each row.

    `masks` [rules, columns] is -inf for the tokens that a rule forbids, and `shaping` is the temperature and epsilon.
    """
    temperature, epsilon = shaping
    size = logits.shape[1]
    terms, kept, sums = np.empty((1, size), np.float32), np.zeros(size, np.int64), np.zeros(size)
    for row, rule in enumerate(rules):
        peak, mass = softmax_terms(logits, row, size, False)
        for start in range(0, size, LANES):
            masked = load(logits, (row, start)) + load(masks, (rule, start))
            store(terms, (0, start), masked * spread(1 / temperature))
        # The most probable token has a term of 1 and always stays. A forbidden one has 2 ** -100.
        floor = min(max(epsilon * softmax_terms(terms, 0, size, True)[1], 1e-25), 0.9999)
        count, running = 0, 0.0
        for start in range(0, size, LANES):
            if exceeds(load(terms, (0, start)), spread(floor)):
                for token in range(start, start + LANES):
                    if terms[0, token] > floor:
                        running += terms[0, token]
                        kept[count], sums[count], count = token, running, count + 1
        for place, quantile in enumerate(quantiles[row]):
            token = kept[np.searchsorted(sums[: max(count - 1, 0)], quantile * running)]
            tokens[row, place] = token
            logprobs[row, place] = logits[row, token] + masks[rule, token] - peak - np.log(mass)
