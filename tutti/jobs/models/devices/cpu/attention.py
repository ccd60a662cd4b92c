"""Attention without padding. The weights are not stored: the backward pass computes them again."""

from typing import Any

import torch
from torch import Tensor

from tutti.jobs.kernels import listed_attention
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.autograd import with_gradient
from tutti.jobs.models.native.attention import Attention, BiasedAttention, KeyLists, SentencePairs, Visible


def arrays(*tensors: Tensor) -> tuple[Any, ...]:
    """Views for a kernel."""
    return tuple(tensor.detach().numpy() for tensor in tensors)


class KernelAttention(Attention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        if query.dtype != torch.float32 or query.shape[2] % LANES:
            return super().forward(query, key, value, visible)
        if isinstance(visible, KeyLists):
            return _listed((query, key, value), visible, torch.empty(0, 1, 1))
        return _sentences((query, key, value), visible)


class KernelBiasedAttention(BiasedAttention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, lists: KeyLists, bias: Tensor) -> Tensor:
        if query.dtype != torch.float32 or query.shape[2] % LANES:
            return super().forward(query, key, value, lists, bias)
        return _listed((query, key, value), lists, bias.contiguous())


def _sentences(inputs: tuple[Tensor, ...], pairs: SentencePairs) -> Tensor:
    from tutti.jobs.kernels import sentence_attention  # Importing it loads its code, which takes a second.

    def pullback(to_out: Tensor) -> list[Tensor]:
        gradients = [each.new_empty(each.shape) for each in inputs]
        sentence_attention.backward(*arrays(*inputs, to_out.contiguous(), *gradients), *layout)
        return gradients

    layout: Any = pairs.queries.offsets, pairs.keys.offsets, pairs.causal
    out = torch.empty(inputs[0].shape)
    sentence_attention.forward(*arrays(*inputs, out), *layout)
    return with_gradient(out, inputs, pullback)


def _listed(inputs: tuple[Tensor, ...], lists: KeyLists, bias: Tensor) -> Tensor:
    def pullback(to_out: Tensor) -> list[Tensor]:
        gradients = [torch.zeros(each.shape) for each in inputs]
        listed_attention.backward(arrays(*map(Tensor.contiguous, (*inputs, to_out))), layout, arrays(*gradients))
        return gradients

    out, layout = torch.empty(inputs[0].shape), arrays(lists.slots, lists.groups, lists.counts, bias)
    listed_attention.forward(out.shape[2])(*arrays(*inputs), *layout, out.numpy())
    return with_gradient(out, inputs, pullback)
