"""The Transformer (Vaswani et al. 2017): pre-norm, ReLU, sinusoidal positions, and no biases outside the norms.

Every tensor here is [tokens, width], or [tokens, heads, size] on its way to attention.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

from tutti.jobs.models.attention import attend
from tutti.jobs.models.dropout import dropout
from tutti.jobs.models.network import Memory, Network, Prefixes
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.products import Linear
from tutti.jobs.models.relu import relu_
from tutti.jobs.models.settings import Init, Shape

Attend = Callable[..., Tensor]
Method = TypeVar("Method", bound=Callable[..., Tensor])


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[n, width], the sines and then the cosines."""
    half = (width + 1) // 2
    angles = positions[:, None] * 10000 ** (torch.arange(half, device=positions.device) / -half)
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


def fusable(method: Method) -> Method:
    """Marks a stretch of a block with no attention in it, which can be compiled once for all layers and lengths."""
    compiled = cache(lambda: torch.compile(method, dynamic=True))

    @wraps(method)
    def run(block: "Block", *arguments: Any) -> Any:
        return (compiled() if block.compiled and block.training else method)(block, *arguments)

    return cast(Method, run)


class Block(nn.Module):
    """Computes something of `inner` size from the normalised input, and adds its projection to the input."""

    compiled = False

    def __init__(self, shape: Shape, inner: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm = nn.LayerNorm(shape.width)
        self.output = Linear(inner, shape.width)

    @fusable
    def add(self, x: Tensor, inner: Tensor, rate: float) -> Tensor:
        return dropout(self.output(inner), rate, residual=x)

    @fusable
    def project(self, x: Tensor, linear: Linear) -> Tensor:
        return linear.forward(self.norm(x))

    def split(self, projected: Tensor, count: int) -> tuple[Tensor, ...]:
        return torch.unflatten(projected, 1, (count, self.heads, -1)).unbind(1)


class SelfAttention(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.width)
        self.query_key_value = Linear(shape.width, 3 * shape.width)

    def forward(self, x: Tensor, rate: float, attend: Attend) -> Tensor:
        return self.add(x, attend(*self.split(self.project(x, self.query_key_value), 3)).flatten(1), rate)


class SourceAttention(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.width)
        self.query = Linear(shape.width, shape.width)
        self.key_value = Linear(shape.width, 2 * shape.width)

    @torch.no_grad()
    def start_by_copying(self, share: float) -> None:
        """Attend to what is alike, at first the nearby positions, and pass it on (after Trockman and Kolter 2023)."""
        key, value = self.key_value.weight.chunk(2)
        key.copy_(self.query.weight)
        self.output.weight.copy_(share * value.T)

    def remember(self, encoded: Tensor) -> tuple[Tensor, ...]:
        return self.split(self.key_value(encoded), 2)

    def forward(self, x: Tensor, rate: float, attend: Attend) -> Tensor:
        return self.add(x, attend(self.project(x, self.query).unflatten(1, (self.heads, -1))).flatten(1), rate)


class FeedForward(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.feed_forward)
        self.inner = Linear(shape.width, shape.feed_forward)

    @fusable
    def forward(self, x: Tensor, rate: float) -> Tensor:
        return dropout(self.output(relu_(self.inner(self.norm(x)))), rate, residual=x)


class Layer(nn.Module):
    def __init__(self, shape: Shape, reads_source: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(shape)
        self.source_attention = SourceAttention(shape) if reads_source else None
        self.feed_forward = FeedForward(shape)

    def forward(self, x: Tensor, rate: float, attend_self: Attend, attend_source: Attend | None = None) -> Tensor:
        x = self.self_attention(x, rate, attend_self)
        if self.source_attention:
            x = self.source_attention(x, rate, attend_source)
        return self.feed_forward.forward(x, rate)


class Transformer(Network):
    """With no encoder layers it is a language model."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__(shape, dropout)
        translates = shape.encoder_layers > 0
        self.encoder = nn.ModuleList(Layer(shape, reads_source=False) for _ in range(shape.encoder_layers))
        self.encoder_norm = nn.LayerNorm(shape.width) if translates else nn.Identity()
        self.decoder = nn.ModuleList(Layer(shape, reads_source=translates) for _ in range(shape.decoder_layers))
        self.decoder_norm = nn.LayerNorm(shape.width)

    def encode(self, source: Packed) -> Memory:
        x = self._embed(self.source_embedding or self.target_embedding, source.tokens, source.positions)
        for layer in self.encoder:
            x = layer(x, self.dropout_now, partial(attend, queries=source, keys=source))
        x = self.encoder_norm(x)
        pairs = [block.remember(x) for block in self.decoder.modules() if isinstance(block, SourceAttention)]
        return Memory(source, [key for key, _ in pairs], [value for _, value in pairs])

    def decode(self, prefixes: Prefixes, memory: Memory | None) -> Tensor:
        x = self._embed(self.target_embedding, prefixes.tokens, prefixes.positions)
        for index, layer in enumerate(self.decoder):
            x = layer(x, self.dropout_now, partial(prefixes.attend_past, index), partial(prefixes.attend_source, index))
        return self.decoder_norm.forward(x)

    def compile_layers(self) -> None:
        for block in self.modules():
            if isinstance(block, Block):
                block.compiled = True

    def initialise(self, init: Init) -> None:
        """Most blocks start by adding nothing, so a deep stack trains as readily as a shallow one."""
        super().initialise(init)
        for block in self.modules():
            if isinstance(block, SourceAttention):
                block.start_by_copying(share=1 / len(self.decoder))
            elif isinstance(block, Block):
                nn.init.zeros_(block.output.weight)

    def _embed(self, embedding: nn.Embedding, tokens: Tensor, positions: Tensor) -> Tensor:
        width = self.shape.width
        return dropout(sinusoids(positions, width).add(embedding(tokens), alpha=width**0.5), self.dropout_now)
