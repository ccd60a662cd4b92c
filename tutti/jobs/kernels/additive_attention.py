"""Additive attention, in which a key's score is `energy · sigmoid(key + query)`, and its gradient."""

from typing import Any

import numpy as np

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.simd import LANES, load, sigmoid, spread, store, total
from tutti.jobs.kernels.softmax import softmax_gradient, softmax_terms


@kernel()
def forward(inputs: Any, out: Any) -> None:
    """It leaves the attention's weights in the last of `inputs`."""
    keys, values, energy, offsets, query, sentences, weights = inputs
    for row, sentence in enumerate(sentences):
        first, count = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        store(weights, (row, count), spread(-np.inf))
        for place in range(count):
            score = spread(0)
            for lane in range(0, len(energy), LANES):
                hidden = sigmoid(load(keys, (first + place, lane)) + load(query, (row, lane)))
                score = score + hidden * load(energy, (lane,))
            weights[row, place] = total(score)
        weights[row, :count] /= softmax_terms(weights, row, count, True)[1]
        store(weights, (row, count), spread(0))
        for lane in range(0, out.shape[1], LANES):
            mean = spread(0)
            for place in range(count):
                mean = mean + spread(weights[row, place]) * load(values, (first + place, lane))
            store(out, (row, lane), mean)


@kernel()
def backward(inputs: Any, to_out: Any, to_query: Any, to_keys: Any, to_values: Any, to_energy: Any) -> None:
    """Adds to the gradients that it is given."""
    keys, values, energy, offsets, query, sentences, weights = inputs
    slopes = np.zeros((1, weights.shape[1]), np.float32)
    for row, sentence in enumerate(sentences):
        first, count = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        for place in range(count):
            slope, weight = spread(0), spread(weights[row, place])
            for lane in range(0, to_out.shape[1], LANES):
                own, other = load(to_out, (row, lane)), (first + place, lane)
                slope = slope + own * load(values, other)
                store(to_values, other, load(to_values, other) + weight * own)
            slopes[0, place] = total(slope)
        softmax_gradient(weights, row, slopes, 0, count, True)
        for place in range(count):
            to_score = spread(slopes[0, place])
            for lane in range(0, len(energy), LANES):
                other = first + place, lane
                hidden = sigmoid(load(keys, other) + load(query, (row, lane)))
                to_sum = to_score * hidden * load(energy, (lane,)) * (spread(1) + hidden * spread(-1))
                store(to_energy, (lane,), load(to_energy, (lane,)) + to_score * hidden)
                store(to_keys, other, load(to_keys, other) + to_sum)
                store(to_query, (row, lane), load(to_query, (row, lane)) + to_sum)
