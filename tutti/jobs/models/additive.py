"""Additive attention (Bahdanau et al. 2015): a source token's score is `energy · sigmoid(key + query)`.

The paper has tanh, which differs only by scales that the weights take up and a shift that the softmax removes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from tutti.jobs.models.deferred import receipt
from tutti.jobs.models.packed import Packed, arrays
from tutti.jobs.simd import LANES, load, sigmoid, softmax_terms, spread, store, total

Reader = Callable[[Tensor, Tensor], Tensor]
"""From queries [k, width] and their sentences [k] to contexts [k, size]."""


def reader(source: Packed, keys: Tensor, values: Tensor, energy: Tensor) -> Reader:
    """For the steps of one pass, over keys [source tokens, width] and values [source tokens, size]."""
    if not keys.is_cpu or keys.dtype != torch.float32 or keys.shape[1] % LANES:
        return partial(read_padded, source.mask, source.pad(keys), source.pad(values), energy)
    memory = arrays(keys, values, energy)
    sums = [torch.zeros_like(each) for each in (keys, values, energy) if torch.is_grad_enabled()]
    number = receipt(lambda: sums, keys, values, energy)
    return partial(_Read.apply, number, source, memory, arrays(*sums))


def read_padded(mask: Tensor, keys: Tensor, values: Tensor, energy: Tensor, query: Tensor, sentences: Tensor) -> Tensor:
    """The same for any device, type and width."""
    scores = (keys.index_select(0, sentences) + query[:, None]).sigmoid() @ energy.to(query.dtype)
    weights = scores.masked_fill(~mask[sentences], -torch.inf).softmax(1)
    return (weights[:, None].to(values.dtype) @ values.index_select(0, sentences)).squeeze(1)


class _Read(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, _: Tensor, source: Packed, memory: Any, sums: Any, query: Tensor, sentences: Tensor
    ) -> Tensor:
        out = query.new_empty(len(query), memory[1].shape[1])
        weights = np.empty((len(query), source.longest + LANES), np.float32)
        ctx.inputs, ctx.sums = (*memory, source.offsets, *arrays(query, sentences.contiguous()), weights), sums
        _forward(ctx.inputs, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        to_query = to_out.new_zeros(len(to_out), ctx.sums[0].shape[1])
        _backward(ctx.inputs, to_out.contiguous().numpy(), to_query.numpy(), *ctx.sums)
        return None, None, None, None, to_query, None


@njit(cache=True, nogil=True, error_model="numpy")
def _forward(inputs: Any, out: Any) -> None:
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
        for lane in range(0, out.shape[1], LANES):
            mean = spread(0)
            for place in range(count):
                mean = mean + spread(weights[row, place]) * load(values, (first + place, lane))
            store(out, (row, lane), mean)


@njit(cache=True, nogil=True, error_model="numpy")
def _backward(inputs: Any, to_out: Any, to_query: Any, to_keys: Any, to_values: Any, to_energy: Any) -> None:
    """Adds to the gradients that it is given."""
    keys, values, energy, offsets, query, sentences, weights = inputs
    to_weights = np.empty(weights.shape[1], np.float32)
    for row, sentence in enumerate(sentences):
        first, count = offsets[sentence], offsets[sentence + 1] - offsets[sentence]
        mean = np.float32(0)
        for place in range(count):
            slope, weight = spread(0), spread(weights[row, place])
            for lane in range(0, to_out.shape[1], LANES):
                own, other = load(to_out, (row, lane)), (first + place, lane)
                slope = slope + own * load(values, other)
                store(to_values, other, load(to_values, other) + weight * own)
            to_weights[place] = total(slope)
            mean += weights[row, place] * to_weights[place]
        for place in range(count):
            to_score = spread(weights[row, place] * (to_weights[place] - mean))
            for lane in range(0, len(energy), LANES):
                other = first + place, lane
                hidden = sigmoid(load(keys, other) + load(query, (row, lane)))
                to_sum = to_score * hidden * load(energy, (lane,)) * (spread(1) + hidden * spread(-1))
                store(to_energy, (lane,), load(to_energy, (lane,)) + to_score * hidden)
                store(to_keys, other, load(to_keys, other) + to_sum)
                store(to_query, (row, lane), load(to_query, (row, lane)) + to_sum)
