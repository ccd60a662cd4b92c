"""The Transformer (Vaswani et al. 2017): pre-norm, ReLU, sinusoidal and rotary positions, no biases but the norms'.

Every tensor here is [tokens, width], or [tokens, heads, size] on its way to attention.
"""

from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from tutti.jobs.models.native.attention import Attention, SentencePairs, Visible
from tutti.jobs.models.native.layers import Dropout, Linear, Rotary, turns_of
from tutti.jobs.models.native.network import Network
from tutti.jobs.models.native.prefixes import Memory, Prefixes, Remember
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import Init, Shape


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[n, width], the sines and then the cosines."""
    half = (width + 1) // 2
    angles = positions[:, None] * 10000 ** (torch.arange(half, device=positions.device) / -half)
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class Block(nn.Module):
    """Computes something of `inner` size from the normalised input, and adds its projection to the input."""

    def __init__(self, shape: Shape, inner: int) -> None:
        super().__init__()
        self.heads = shape.heads
        self.norm, self.output, self.dropout = nn.LayerNorm(shape.width), Linear(inner, shape.width), Dropout()

    def project(self, x: Tensor, linear: nn.Linear) -> Tensor:
        return linear.forward(self.norm(x))

    def add(self, x: Tensor, inner: Tensor) -> Tensor:
        return self.dropout.forward(self.output(inner), residual=x)

    def split(self, projected: Tensor, count: int) -> Tensor:
        return torch.unflatten(projected, 1, (count, self.heads, -1))


class SelfAttention(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.width)
        self.query_key_value, self.attend = Linear(shape.width, 3 * shape.width), Attention()
        self.rotate = Rotary()

    def forward(self, x: Tensor, visible: Visible, turns: Tensor | None, remember: Remember | None) -> Tensor:
        projected = self.split(self.project(x, self.query_key_value), 3)
        query, key, value = projected.unbind(1) if turns is None else self.rotate(projected, turns)
        if remember:
            key, value = remember(key, value)
        return self.add(x, self.attend(query, key, value, visible).flatten(1))


class SourceAttention(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.width)
        self.query, self.key_value = Linear(shape.width, shape.width), Linear(shape.width, 2 * shape.width)
        self.attend = Attention()

    @torch.no_grad()
    def start_by_copying(self, share: float) -> None:
        """Attend to what is alike, at first the nearby positions, and pass it on (after Trockman and Kolter 2023)."""
        key, value = self.key_value.weight.chunk(2)
        key.copy_(self.query.weight)
        self.output.weight.copy_(share * value.T)

    def keys_and_values(self, encoded: Tensor) -> tuple[Tensor, ...]:
        return self.split(self.key_value(encoded), 2).unbind(1)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, visible: Visible) -> Tensor:
        query = torch.unflatten(self.project(x, self.query), 1, (self.heads, -1))
        return self.add(x, self.attend(query, keys, values, visible).flatten(1))


class FeedForward(Block):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape, shape.feed_forward)
        self.inner, self.activation = Linear(shape.width, shape.feed_forward), nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.add(x, self.activation(self.project(x, self.inner)))


class Layer(nn.Module):
    def __init__(self, shape: Shape, reads_source: bool) -> None:
        super().__init__()
        self.self_attention = SelfAttention(shape)
        self.source_attention = SourceAttention(shape) if reads_source else None
        self.feed_forward = FeedForward(shape)

    def forward(
        self,
        x: Tensor,
        visible: Visible,
        turns: Tensor | None,
        remember: Remember | None = None,
        source: tuple[Tensor, Tensor, Visible] | None = None,
    ) -> Tensor:
        x = self.self_attention(x, visible, turns, remember)
        if self.source_attention and source:
            x = self.source_attention(x, *source)
        return self.feed_forward.forward(x)


class Transformer(Network):
    """With no encoder layers it is a language model."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        translates = shape.encoder_layers > 0
        self.encoder = nn.ModuleList(Layer(shape, reads_source=False) for _ in range(shape.encoder_layers))
        self.encoder_norm = nn.LayerNorm(shape.width) if translates else nn.Identity()
        self.decoder = nn.ModuleList(Layer(shape, reads_source=translates) for _ in range(shape.decoder_layers))
        self.decoder_norm = nn.LayerNorm(shape.width)

    def encode(self, source: Packed) -> Memory:
        x = self.embed(self.source_embedding or self.target_embedding, source.tokens, source.positions)
        visible, turns = SentencePairs(source, source), self.turns(source.positions)
        for layer in self.encoder:
            x = layer(x, visible, turns)
        x = self.encoder_norm(x)
        pairs = [cast(SourceAttention, layer.source_attention).keys_and_values(x) for layer in self.decoder]
        return Memory(source, [key for key, _ in pairs], [value for _, value in pairs])

    def decode(self, prefixes: Prefixes) -> Tensor:
        x, memory = self.embed(self.target_embedding, prefixes.tokens, prefixes.positions), prefixes.memory
        turns = self.turns(prefixes.positions)
        for index, layer in enumerate(self.decoder):
            source = (memory.keys[index], memory.values[index], prefixes.source) if memory else None
            x = layer(x, prefixes.past, turns, partial(prefixes.remember, index), source)
        return self.decoder_norm.forward(x)

    def embed(self, embedding: nn.Embedding, tokens: Tensor, positions: Tensor) -> Tensor:
        width = self.shape.width
        return self.dropout.forward(sinusoids(positions, width).add(embedding(tokens), alpha=width**0.5))

    def turns(self, positions: Tensor) -> Tensor | None:
        return turns_of(positions, self.shape.width // self.shape.heads) if self.shape.rotary else None

    def initialise(self, init: Init) -> None:
        """Most blocks start by adding nothing, so a deep stack trains as readily as a shallow one."""
        super().initialise(init)
        for block in self.modules():
            if isinstance(block, SourceAttention):
                block.start_by_copying(share=1 / len(self.decoder))
            elif isinstance(block, Block):
                nn.init.zeros_(block.output.weight)
