"""One step of a pre-norm Transformer's decoder layer, with ReLU and without biases, in one call."""

from functools import cache
from typing import Any

import numpy as np

from tutti.jobs.kernels.compiling import kernel
from tutti.jobs.kernels.listed_attention import attend
from tutti.jobs.kernels.matmul import multiply_rows
from tutti.jobs.kernels.rotary import rotate
from tutti.jobs.kernels.simd import LANES, load, spread, store, total

EPSILON = 1e-5
"""That of the norms."""


@cache
def decoder_layer(size: int) -> Any:
    """For heads of one size. It changes `x` in place, and writes its `own` keys and values from slot `used` on.

    `memory` is the source's keys and values. `past` and `source` are each the slots, groups and counts of `attend`.
    `turns` is empty without rotary positions.
    """

    @kernel()
    def layer(
        x: Any, norms: Any, linears: Any, own: Any, memory: Any, used: int, past: Any, source: Any, turns: Any
    ) -> None:
        query_key_value, own_out, query, source_out, inner, last = linears
        rows, heads = len(x), x.shape[1] // size
        context = np.empty((rows, heads, size), np.float32)
        no_bias = context[:0]

        projected = _projected(x, norms[0], query_key_value).reshape(rows, 3, heads, size)
        if len(turns):
            rotate(projected, turns, 1)
        for row in range(rows):
            for head in range(heads):
                for lane in range(0, size, LANES):
                    store(own[0], (used + row, head, lane), load(projected, (row, 1, head, lane)))
                    store(own[1], (used + row, head, lane), load(projected, (row, 2, head, lane)))
        attend(size, projected[:, 0], own[0], own[1], past[0], past[1], past[2], no_bias, context)
        multiply_rows(context.reshape(x.shape), own_out, x, x)

        queries = _projected(x, norms[1], query).reshape(context.shape)
        attend(size, queries, memory[0], memory[1], source[0], source[1], source[2], no_bias, context)
        multiply_rows(context.reshape(x.shape), source_out, x, x)

        hidden = _projected(x, norms[2], inner)
        multiply_rows(np.maximum(hidden, np.float32(0), hidden), last, x, x)

    return layer


@kernel()
def _projected(x: Any, norm: Any, linear: Any) -> Any:
    out = np.empty((len(x), linear[1].shape[1]), np.float32)
    multiply_rows(normalised(x, norm), linear, np.zeros((1, out.shape[1]), np.float32), out)
    return out


@kernel()
def normalised(x: Any, norm: Any) -> Any:
    out, width = np.empty_like(x), x.shape[1]
    for row in range(len(x)):
        sums = squares = spread(0)
        for k in range(0, width, LANES):
            sums = sums + load(x, (row, k))
        shift = spread(-total(sums) / width)
        for k in range(0, width, LANES):
            centred = load(x, (row, k)) + shift
            squares = squares + centred * centred
        scale = spread(1 / np.sqrt(total(squares) / width + EPSILON))
        for k in range(0, width, LANES):
            store(out, (row, k), (load(x, (row, k)) + shift) * scale * load(norm, (0, k)) + load(norm, (1, k)))
    return out
