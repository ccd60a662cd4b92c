"""The layers that a network gets on a GPU."""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import torch
from torch import Tensor, nn

from tutti.jobs.models.native.attention import Attention, SentencePairs, Visible
from tutti.jobs.models.native.transformer import Block, FeedForward, SelfAttention, SourceAttention


class FlashAttention(Attention):
    """Whole sentences are taken without padding."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        size = query.shape[2]
        if not isinstance(visible, SentencePairs) or query.dtype != torch.bfloat16 or size % 8 or size > 256:
            return super().forward(query, key, value, visible)
        from torch.nn.attention.varlen import varlen_attn  # Its import takes a second.

        queries, keys = visible.queries, visible.keys
        layout = queries.device_offsets, keys.device_offsets, queries.longest, keys.longest
        return cast(Tensor, varlen_attn(query, key, value, *layout, window_size=(-1, 0 if visible.causal else -1)))


class Multiplier:
    """A `Product` of operands in `dtype`, whose result keeps float32."""

    def __init__(self, matrix: Tensor, dtype: torch.dtype) -> None:
        self.matrix = matrix.detach().to(dtype)

    def __call__(self, left: Tensor, out: Tensor, add: bool = False) -> Tensor:
        product = torch.mm(left.to(self.matrix.dtype), self.matrix, out_dtype=torch.float32)
        return out.add_(product) if add else out.copy_(product)


class FrozenLinear(nn.Module):
    """A linear layer that is cast once. Logits keep float32, as bfloat16 would round them by tenths."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, gives_logits: bool) -> None:
        super().__init__()
        self.weight = layer.weight.detach().to(dtype)
        self.widens = gives_logits and dtype != torch.float32
        self.bias = None if layer.bias is None else layer.bias.detach().to(torch.float32 if self.widens else dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if not self.widens:
            return nn.functional.linear(x, self.weight, self.bias)
        logits = torch.mm(x.flatten(0, -2), self.weight.T, out_dtype=torch.float32).view(*x.shape[:-1], -1)
        return logits if self.bias is None else logits.add_(self.bias)


def _in_training(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A stretch of a block with no attention in it is compiled once, for all layers and lengths."""
    compiled = cache(lambda: torch.compile(method, dynamic=True))

    def run(block: Block, *arguments: Any) -> Any:
        return (compiled() if block.training else method)(block, *arguments)

    return run


_AROUND_ATTENTION = {"project": _in_training(Block.project), "add": _in_training(Block.add)}
COMPILED: dict[type[nn.Module], type[nn.Module]] = {
    SelfAttention: type("CompiledSelfAttention", (SelfAttention,), _AROUND_ATTENTION),
    SourceAttention: type("CompiledSourceAttention", (SourceAttention,), _AROUND_ATTENTION),
    FeedForward: type("CompiledFeedForward", (FeedForward,), {"forward": _in_training(FeedForward.forward)}),
}
