# mypy: disable-error-code="no-untyped-def, no-untyped-call, untyped-decorator"
"""Triton kernels for a step of search. Triton reads their annotations, so only the constants have any."""

import triton
import triton.language as tl
from torch import Tensor

from tutti.jobs.models.native.attention import KeyLists

OPTIONS = {"enable_fp_fusion": True}
ONE_WARP = OPTIONS | {"num_warps": 1}


def attend(query: Tensor, key: Tensor, value: Tensor, lists: KeyLists) -> Tensor:
    """`Attention` without a gradient. Keys are read where they lie, so nothing is padded, gathered or reordered."""
    (rows, heads, size), out = query.shape, query.new_empty(query.shape)
    layout = lists.slots, lists.groups, lists.counts, lists.slots.stride(0)
    strides = query.stride(0), key.stride(0), value.stride(0)
    _attend[rows, heads](query, key, value, out, *layout, *strides, size, triton.next_power_of_2(size), **ONE_WARP)
    return out


@triton.jit(do_not_specialize=["longest"])
def _attend(
    query, keys, values, out, slots, groups, counts, longest, query_stride, key_stride, value_stride,
    size: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    """One head of one row, 16 keys at a time, with a running softmax (Milakov and Gimelshein 2018)."""
    row, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    columns, inside = tl.program_id(1) * size + lanes, lanes < size
    own = tl.load(query + row * query_stride + columns, inside, 0).to(tl.float32) * size**-0.5
    count, listed = tl.load(counts + row), slots + tl.load(groups + row) * longest
    peak, mass, mean = -float("inf"), 0.0, tl.zeros([16, block], tl.float32)
    for start in range(0, count, 16):
        places = start + tl.arange(0, 16)
        slot = tl.load(listed + places, places < count, 0)[:, None]
        wanted = (places < count)[:, None] & inside[None, :]
        key = tl.load(keys + slot * key_stride + columns[None, :], wanted, 0)
        value = tl.load(values + slot * value_stride + columns[None, :], wanted, 0)
        scores = tl.where(places < count, tl.sum(key * own[None, :], 1), -float("inf"))
        higher = tl.maximum(peak, tl.max(scores))
        terms, fade = tl.exp(scores - higher), tl.exp(peak - higher)
        peak, mass, mean = higher, mass * fade + tl.sum(terms), mean * fade + terms[:, None] * value
    tl.store(out + row * tl.num_programs(1) * size + columns, tl.sum(mean, 0) / mass, inside)


def normalise(x: Tensor, gain: Tensor, shift: Tensor, epsilon: float, out: Tensor) -> Tensor:
    """Layer normalisation of a contiguous [rows, width], into a tensor that may have fewer bits."""
    _normalise[(len(x),)](x, gain, shift, out, epsilon, x.shape[1], triton.next_power_of_2(x.shape[1]), **OPTIONS)
    return out


@triton.jit
def _normalise(x, gain, shift, out, epsilon, width: tl.constexpr, block: tl.constexpr):
    columns = tl.arange(0, block)
    places, inside = tl.program_id(0).to(tl.int64) * width + columns, columns < width
    row = tl.load(x + places, inside, 0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0)
    scaled = centred * tl.rsqrt(tl.sum(centred * centred) / width + epsilon)
    tl.store(out + places, scaled * tl.load(gain + columns, inside) + tl.load(shift + columns, inside), inside)
