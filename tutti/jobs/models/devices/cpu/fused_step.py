"""One step of a Transformer's decoder, in a call a layer. Through torch, a step of few rows is all overhead."""

from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.kernels.decoder_layer import EPSILON, decoder_layer, normalised
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.devices.cpu.attention import KernelAttention, arrays
from tutti.jobs.models.devices.cpu.elementwise import HashedDropout, KernelRotary, SignReLU
from tutti.jobs.models.devices.cpu.panels import PanelLinear
from tutti.jobs.models.native.cache import Cache, Decode
from tutti.jobs.models.native.layers import turns_of
from tutti.jobs.models.native.prefixes import Memory
from tutti.jobs.models.native.transformer import (
    FeedForward,
    Layer,
    SelfAttention,
    SourceAttention,
    Transformer,
    sinusoids,
)

_BLOCK = nn.LayerNorm, PanelLinear, HashedDropout
LAYER = (
    *(Layer, SelfAttention, *_BLOCK, PanelLinear, KernelAttention, KernelRotary),
    *(SourceAttention, *_BLOCK, PanelLinear, PanelLinear, KernelAttention),
    *(FeedForward, *_BLOCK, PanelLinear, SignReLU),
)
"""The modules of the only decoder layer that the kernel computes."""
LINEARS = (
    *("self_attention.query_key_value", "self_attention.output"),
    *("source_attention.query", "source_attention.output"),
    *("feed_forward.inner", "feed_forward.output"),
)


def fuse_decoder(network: nn.Module) -> None:
    """Give a frozen network the fused step, unless the kernel would compute anything but its own layers."""
    if type(network) is not Transformer:
        return
    shape, modules = network.shape, [*network.decoder.modules(), network.decoder_norm]
    if (
        tuple(map(type, modules)) == (nn.ModuleList, *LAYER * shape.decoder_layers, nn.LayerNorm)
        and all(each.bias is None for each in modules if isinstance(each, PanelLinear))
        and all(each.eps == EPSILON and each.bias is not None for each in modules if isinstance(each, nn.LayerNorm))
        and shape.width // shape.heads % LANES == shape.feed_forward % LANES == 0
    ):
        network.cache_type = partial(FusedCache, DecoderArrays(network))


class DecoderArrays:
    def __init__(self, network: Transformer) -> None:
        self.shape, self.kernel = network.shape, decoder_layer(network.shape.width // network.shape.heads)
        self.embedding, self.norm = network.target_embedding.weight.detach().numpy(), _norms(network.decoder_norm)[0]
        self.layers = []
        for layer in network.decoder:
            linears: list[Any] = [layer.get_submodule(name) for name in LINEARS]
            self.layers.append((_norms(layer), tuple((each.panels, each.scales) for each in linears)))


class FusedCache(Cache):
    def __init__(self, decoder: DecoderArrays, decode: Decode, memory: Memory, width: int, steps: int) -> None:
        super().__init__(decode, memory, width, steps)
        self.decoder, self.capacity = decoder, 0
        self.ancestors, self.source_slots = arrays(self.paths, memory.source.rows)
        pairs = zip(memory.keys, memory.values, strict=True)
        self.source_arrays = [arrays(keys.contiguous(), values.contiguous()) for keys, values in pairs]

    def advance(self, tokens: Tensor, parents: Tensor, owners: Tensor) -> Tensor:
        decoder, groups, position, used = self.decoder, owners.numpy(), self.ancestors.shape[1], self.used
        rows = np.arange(len(groups))
        self.ancestors = np.concatenate([self.ancestors[parents.numpy()], (rows + used)[:, None]], axis=1)
        self.used += len(rows)
        if self.capacity < self.used:
            self.own_arrays = [
                arrays(*self.room(layer, keys, self.used)) for layer, keys in enumerate(self.memory.keys)
            ]
            self.capacity = len(self.own_arrays[0][0])
        past = self.ancestors, rows, np.full(len(rows), position + 1)
        source = self.source_slots, groups, self.memory.source.lengths[groups]
        shape = decoder.shape
        sinusoid, turns = _place(position, shape.width, shape.width // shape.heads)
        x = decoder.embedding[tokens.numpy()] * np.float32(shape.width**0.5) + sinusoid
        for weights, own, memory in zip(decoder.layers, self.own_arrays, self.source_arrays, strict=True):
            decoder.kernel(x, *weights, own, memory, used, past, source, turns[: shape.rotary])
        return torch.from_numpy(normalised(x, decoder.norm))


def _norms(module: nn.Module) -> Any:
    """[norms, 2, width], the gain and the shift of each."""
    norms = [torch.stack([each.weight, each.bias]) for each in module.modules() if isinstance(each, nn.LayerNorm)]
    return torch.stack(norms).detach().numpy()


@cache
def _place(position: int, width: int, head: int) -> tuple[Any, ...]:
    return arrays(sinusoids(torch.tensor([position]), width), turns_of(torch.tensor([position]), head))
