# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""Attention between whole sentences in Triton, with its gradient.

It is FlashAttention's method (Dao et al. 2022) on tiles of 32 tokens. Its own tiles of 128 are mostly empty when a
sentence has thirty. Each program takes one tile of one head of one sentence, and ends at once if there is no such tile.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

TILE = tl.constexpr(32)
OPTIONS = {"num_warps": 2, "num_stages": 1, "enable_fp_fusion": True}


class Offsets(NamedTuple):
    """`SentencePairs` as a kernel takes them."""

    queries: Tensor
    keys: Tensor
    longest: int
    causal: bool


def attend_sentences(query: Tensor, key: Tensor, value: Tensor, offsets: Offsets) -> Tensor:
    context: Tensor = _attention(query, key, value, *offsets)[0]
    return context


def _results(query: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    """The contexts, and the logarithm of each softmax's normaliser."""
    return query.new_empty(query.shape), query.new_empty(query.shape[:2], dtype=torch.float32)


def _gradients(inputs: list[Tensor], *_: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in inputs]


def _launch(kernel: Any, inputs: list[Tensor], others: list[Tensor], offsets: Offsets) -> None:
    """The inputs may be slices of one projection, and the others are contiguous."""
    _, heads, size = inputs[0].shape
    assert all(each[0].is_contiguous() for each in inputs)
    grid = heads * (len(offsets.queries) - 1), triton.cdiv(offsets.longest, TILE.value)
    constants = offsets.causal, heads, size, max(16, triton.next_power_of_2(size))
    kernel[grid](*inputs, *(each.stride(0) for each in inputs), *others, *offsets[:2], *constants, **OPTIONS)


@torch.library.custom_op("tutti::attention", mutates_args=())
def _attention(
    query: Tensor, key: Tensor, value: Tensor, queries: Tensor, keys: Tensor, longest: int, causal: bool
) -> tuple[Tensor, Tensor]:
    results = _results(query)
    _launch(_forward, [query, key, value], [*results], Offsets(queries, keys, longest, causal))
    return results


@torch.library.custom_op("tutti::attention_gradients", mutates_args=())
def _attention_gradients(
    inputs: list[Tensor], results: list[Tensor], queries: Tensor, keys: Tensor, longest: int, causal: bool
) -> list[Tensor]:
    gradients = _gradients(inputs)
    _launch(_backward, inputs, [*results, *gradients], Offsets(queries, keys, longest, causal))
    return gradients


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:5], *output)
    ctx.longest, ctx.causal = inputs[5:]


def _differentiate(ctx: Any, to_out: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    *inputs, queries, keys, out, norms = ctx.saved_tensors
    gradients = _attention_gradients(inputs, [out, norms, to_out.contiguous()], queries, keys, ctx.longest, ctx.causal)
    return *gradients, None, None, None, None


_attention.register_fake(_results)
_attention_gradients.register_fake(_gradients)
_attention.register_autograd(_differentiate, setup_context=_keep)


@triton.jit
def _tile(rows, stride, start, end, head, size: tl.constexpr, block: tl.constexpr):
    """The addresses of one head in a tile of rows, and which of them exist."""
    tokens, lanes = start + tl.arange(0, TILE)[:, None], tl.arange(0, block)[None, :]
    return rows + tokens.to(tl.int64) * stride + head * size + lanes, (tokens < end) & (lanes < size)


@triton.jit
def _load(rows, stride, start, end, head, size: tl.constexpr, block: tl.constexpr):
    addresses, inside = _tile(rows, stride, start, end, head, size, block)
    return tl.load(addresses, inside, 0)


@triton.jit
def _store(rows, values, start, end, head, heads: tl.constexpr, size: tl.constexpr, block: tl.constexpr):
    addresses, inside = _tile(rows, heads * size, start, end, head, size, block)
    tl.store(addresses, values, inside)


@triton.jit
def _dot(left, right):
    return tl.dot(left.to(right.dtype), right, input_precision="ieee")


@triton.jit
def _scores(q, k, row, column, end, causal: tl.constexpr, size: tl.constexpr):
    """Of the queries from `row` on and the keys from `column` on. Where it is causal, the two share their offsets."""
    rows, columns = row + tl.arange(0, TILE)[:, None], column + tl.arange(0, TILE)[None, :]
    seen = (columns < end) & (columns <= rows) if causal else columns < end
    return tl.where(seen, _dot(q, tl.trans(k)) * size**-0.5, -float("inf"))


@triton.jit
def _forward(
    query, key, value, query_stride, key_stride, value_stride, out, norms, queries, keys,
    causal: tl.constexpr, heads: tl.constexpr, size: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    sentence, head = tl.program_id(0) // heads, tl.program_id(0) % heads
    row, row_end = tl.load(queries + sentence) + tl.program_id(1) * TILE, tl.load(queries + sentence + 1)
    first, end = tl.load(keys + sentence), tl.load(keys + sentence + 1)
    if row < row_end:
        q = _load(query, query_stride, row, row_end, head, size, block)
        peak, mass = tl.full([TILE], -float("inf"), tl.float32), tl.zeros([TILE], tl.float32)
        mean = tl.zeros([TILE, block], tl.float32)
        for column in range(first, row + 1 if causal else end, TILE):
            k = _load(key, key_stride, column, end, head, size, block)
            v = _load(value, value_stride, column, end, head, size, block)
            scores = _scores(q, k, row, column, end, causal, size)
            higher = tl.maximum(peak, tl.max(scores, 1))
            terms, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
            peak, mass, mean = higher, mass * fade + tl.sum(terms, 1), mean * fade[:, None] + _dot(terms, v)
        _store(out, mean / mass[:, None], row, row_end, head, heads, size, block)
        rows = row + tl.arange(0, TILE)
        tl.store(norms + rows * heads + head, peak + tl.log(mass), rows < row_end)


@triton.jit
def _slopes(
    q, k, v, out, norms, to_out, row, row_end, column, end, head,
    causal: tl.constexpr, heads: tl.constexpr, size: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    """For a pair of tiles: the weights, the gradient at the contexts, and that at the products of queries and keys."""
    rows = row + tl.arange(0, TILE)
    norm = tl.load(norms + rows * heads + head, rows < row_end, float("inf"))
    weights = tl.exp(_scores(q, k, row, column, end, causal, size) - norm[:, None])
    slope = _load(to_out, heads * size, row, row_end, head, size, block)
    mean = tl.sum(slope.to(tl.float32) * _load(out, heads * size, row, row_end, head, size, block), 1)
    return weights, slope, weights * (_dot(slope, tl.trans(v)) - mean[:, None]) * size**-0.5


@triton.jit
def _backward(
    query, key, value, query_stride, key_stride, value_stride, out, norms, to_out, to_query, to_key, to_value,
    queries, keys, causal: tl.constexpr, heads: tl.constexpr, size: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    """First its tile of keys against all queries, then its tile of queries against all keys. So nothing is shared."""
    sentence, head, skipped = tl.program_id(0) // heads, tl.program_id(0) % heads, tl.program_id(1) * TILE
    top, row_end = tl.load(queries + sentence), tl.load(queries + sentence + 1)
    first, end = tl.load(keys + sentence), tl.load(keys + sentence + 1)
    if first + skipped < end:
        own = first + skipped
        k, v = (
            _load(key, key_stride, own, end, head, size, block),
            _load(value, value_stride, own, end, head, size, block),
        )
        to_k, to_v = tl.zeros([TILE, block], tl.float32), tl.zeros([TILE, block], tl.float32)
        for row in range(own if causal else top, row_end, TILE):
            q = _load(query, query_stride, row, row_end, head, size, block)
            found = _slopes(q, k, v, out, norms, to_out, row, row_end, own, end, head, causal, heads, size, block)
            to_k, to_v = to_k + _dot(tl.trans(found[2]), q), to_v + _dot(tl.trans(found[0]), found[1])
        _store(to_key, to_k, own, end, head, heads, size, block)
        _store(to_value, to_v, own, end, head, heads, size, block)
    if top + skipped < row_end:
        own = top + skipped
        q, to_q = _load(query, query_stride, own, row_end, head, size, block), tl.zeros([TILE, block], tl.float32)
        for column in range(first, own + 1 if causal else end, TILE):
            k = _load(key, key_stride, column, end, head, size, block)
            v = _load(value, value_stride, column, end, head, size, block)
            found = _slopes(q, k, v, out, norms, to_out, own, row_end, column, end, head, causal, heads, size, block)
            to_q += _dot(found[2], k)
        _store(to_query, to_q, own, row_end, head, heads, size, block)
