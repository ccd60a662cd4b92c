"""The gradient of attention over each row's own keys, for training on a prefix tree."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor

from tutti.jobs.decoding.cpu.attention import kernel
from tutti.jobs.models.packed import arrays
from tutti.jobs.simd import LANES, load, softmax_terms, spread, store, total


class Attention(torch.autograd.Function):
    """`layout` is the arrays of a `Reach`. The weights are not stored: the backward pass computes them again."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, layout: list[Any]) -> Tensor:
        out = query.new_empty(query.shape)
        kernel(out.shape[2])(*arrays(query, key, value), *layout, out.numpy())
        ctx.save_for_backward(query, key, value)
        ctx.layout = tuple(layout)
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [tensor.contiguous() for tensor in ctx.saved_tensors]
        gradients = [torch.zeros_like(tensor) for tensor in inputs]
        _backward(arrays(*inputs, to_out.contiguous()), ctx.layout, arrays(*gradients))
        return *gradients, None


@njit(cache=True, nogil=True, error_model="numpy")
def _backward(inputs: Any, layout: Any, gradients: Any) -> None:
    (query, key, value, to_out), (slots, groups, counts), (to_query, to_key, to_value) = inputs, layout, gradients
    rows, heads, size = query.shape
    scale = np.float32(size**-0.5)
    terms, to_weights = np.empty((1, slots.shape[1] + LANES), np.float32), np.empty(slots.shape[1], np.float32)
    for row in range(rows):
        group, count = np.uintp(groups[row]), counts[row]
        for head in range(heads):
            store(terms, (0, count), spread(-np.inf))
            for place in range(np.uintp(count)):
                score = slope = spread(0)
                for lane in range(0, size, LANES):
                    own, other = (row, head, lane), (slots[group, place], head, lane)
                    score = score + load(query, own) * load(key, other)
                    slope = slope + load(to_out, own) * load(value, other)
                terms[0, place], to_weights[place] = total(score) * scale, total(slope)
            share, mean = np.float32(1) / softmax_terms(terms, 0, count, True)[1], np.float32(0)
            for place in range(np.uintp(count)):
                mean += share * terms[0, place] * to_weights[place]
            for place in range(np.uintp(count)):
                weight = share * terms[0, place]
                to_score = spread(weight * (to_weights[place] - mean) * scale)
                for lane in range(0, size, LANES):
                    own, other = (row, head, lane), (slots[group, place], head, lane)
                    store(to_query, own, load(to_query, own) + to_score * load(key, other))
                    store(to_key, other, load(to_key, other) + to_score * load(query, own))
                    store(to_value, other, load(to_value, other) + spread(weight) * load(to_out, own))
