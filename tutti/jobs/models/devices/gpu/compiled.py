"""A Transformer's layers through `torch.compile`, in training. All the layers of a stack share one graph."""

from typing import Any

import torch
from torch import Tensor, nn

from tutti.jobs.models.device import swap_layers
from tutti.jobs.models.devices.gpu.flash import FlashAttention
from tutti.jobs.models.devices.gpu.sentence_kernels import Offsets, attend_sentences
from tutti.jobs.models.native.attention import SentencePairs, Visible
from tutti.jobs.models.native.prefixes import Remember
from tutti.jobs.models.native.transformer import Layer

_forward = torch.compile(Layer.forward, dynamic=True, fullgraph=True)


def compile_layers(network: nn.Module) -> None:
    torch.compiler.reset()  # Torch keeps only a few graphs of a function, and a worker may train many shapes.
    swap_layers(network, {Layer: CompiledLayer, FlashAttention: TiledAttention})


def restore_layers(network: nn.Module) -> bool:
    """Whether any was compiled."""
    found = any(type(layer) is CompiledLayer for layer in network.modules())
    swap_layers(network, {CompiledLayer: Layer})
    return found


class CompiledLayer(Layer):
    def forward(
        self,
        x: Tensor,
        visible: Visible,
        turns: Tensor | None,
        remember: Remember | None = None,
        source: tuple[Tensor, Tensor, Visible] | None = None,
    ) -> Tensor:
        if not (self.training and isinstance(visible, SentencePairs)):
            return super().forward(x, visible, turns, remember, source)
        return _forward(self, x, _offsets(visible), turns, None, source and (*source[:2], _offsets(source[2])))


class TiledAttention(FlashAttention):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible | Offsets) -> Tensor:
        if isinstance(visible, Offsets):
            return attend_sentences(query, key, value, visible)
        return super().forward(query, key, value, visible)


def _offsets(pairs: Any) -> Any:
    """The compiler cannot follow the host's arrays in `SentencePairs`."""
    queries, keys = pairs.queries, pairs.keys
    return Offsets(queries.device_offsets, keys.device_offsets, max(queries.longest, keys.longest, 2), pairs.causal)
