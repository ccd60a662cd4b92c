"""A frozen Transformer's layers in few launches. A block that the kernels do not compute stays as it is."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from tutti.jobs.models.devices.gpu import search_kernels
from tutti.jobs.models.devices.gpu.flash import FlashAttention
from tutti.jobs.models.devices.gpu.graphs import Recorder, ReplayedCache
from tutti.jobs.models.devices.gpu.linear import FrozenLinear, Multiplier
from tutti.jobs.models.native.attention import Attention, Visible
from tutti.jobs.models.native.transformer import Block, FeedForward, SelfAttention, SourceAttention, Transformer


def fuse_decoder(network: Transformer, recorder: Recorder) -> None:
    for layer in network.modules():
        if type(layer) is Attention or isinstance(layer, FlashAttention):
            layer.__class__ = ListedAttention
        elif type(layer) in FUSED and _is_usual(layer):
            layer.__class__ = FUSED[type(layer)]
    if all(type(each) is ListedAttention for each in network.modules() if isinstance(each, Attention)):
        network.cache_type = partial(ReplayedCache, recorder)


def _is_usual(block: Any) -> bool:
    linear = type(block.output) is FrozenLinear and block.output.bias is None
    return linear and type(block.norm) is nn.LayerNorm and block.norm.bias is not None


class ListedAttention(Attention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        return search_kernels.attend(query, key, value, visible.lists)


class FusedBlock(Block):
    """The norm casts its result, and the last matrix multiplication adds its own to the input, in place."""

    def project(self, x: Tensor, linear: nn.Linear) -> Tensor:
        norm, out = self.norm, torch.empty_like(x, dtype=self.output.weight.dtype)
        return linear.forward(search_kernels.normalise(x, norm.weight, norm.bias, norm.eps, out))

    def add(self, x: Tensor, inner: Tensor) -> Tensor:
        return Multiplier(self.output.weight.T, self.output.weight.dtype)(inner, x, add=True)


FUSED: dict[type[nn.Module], type[nn.Module]] = {
    plain: type(f"Fused{plain.__name__}", (FusedBlock, plain), {})
    for plain in (SelfAttention, SourceAttention, FeedForward)
}
