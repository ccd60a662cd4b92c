"""Attention without padding. The weights are not stored: the backward pass computes them again."""

from typing import Any, cast

import torch
from torch import Tensor

from tutti.jobs.kernels import listed_attention
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.native.attention import Attention, BiasedAttention, KeyLists, SentencePairs, Visible


def arrays(*tensors: Tensor) -> tuple[Any, ...]:
    """Views for a kernel."""
    return tuple(tensor.detach().numpy() for tensor in tensors)


class KernelAttention(Attention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        if query.dtype != torch.float32 or query.shape[2] % LANES:
            return super().forward(query, key, value, visible)
        if isinstance(visible, KeyLists):
            return cast(Tensor, _Listed.apply(query, key, value, visible, torch.empty(0, 1, 1)))
        return cast(Tensor, _Sentences.apply(query, key, value, visible))


class KernelBiasedAttention(BiasedAttention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, lists: KeyLists, bias: Tensor) -> Tensor:
        if query.dtype != torch.float32 or query.shape[2] % LANES:
            return super().forward(query, key, value, lists, bias)
        return cast(Tensor, _Listed.apply(query, key, value, lists, bias.contiguous()))


class _Sentences(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, pairs: SentencePairs) -> Tensor:
        from tutti.jobs.kernels import sentence_attention  # Importing it loads its code, which takes a second.

        ctx.save_for_backward(query, key, value)
        ctx.layout, ctx.kernel = (pairs.queries.offsets, pairs.keys.offsets, pairs.causal), sentence_attention.backward
        out = query.new_empty(query.shape)
        sentence_attention.forward(*arrays(query, key, value, out), *ctx.layout)
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [tensor.new_empty(tensor.shape) for tensor in ctx.saved_tensors]
        ctx.kernel(*arrays(*ctx.saved_tensors, to_out.contiguous(), *gradients), *ctx.layout)
        return *gradients, None


class _Listed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, lists: KeyLists, bias: Tensor) -> Tensor:
        ctx.save_for_backward(query, key, value)
        ctx.layout = arrays(lists.slots, lists.groups, lists.counts, bias)
        out = query.new_empty(query.shape)
        listed_attention.forward(out.shape[2])(*arrays(query, key, value), *ctx.layout, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, to_out: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [tensor.contiguous() for tensor in ctx.saved_tensors]
        gradients = [torch.zeros_like(tensor) for tensor in inputs]
        listed_attention.backward(arrays(*inputs, to_out.contiguous()), ctx.layout, arrays(*gradients))
        return *gradients, None, None
