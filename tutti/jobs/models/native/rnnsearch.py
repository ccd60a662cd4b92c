"""RNNsearch (Bahdanau et al. 2015): a bidirectional GRU encoder, and a GRU decoder with additive attention.

The decoder is conditional (Sennrich et al. 2017): one GRU reads the last word, and a second reads the context that
the first asked for. Annotations keep their word's embedding, so that rare words reach the output by a short path.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tutti.jobs.models.native.attention import AdditiveAttention
from tutti.jobs.models.native.layers import EveryStep, Linear
from tutti.jobs.models.native.network import Network
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import Shape

SIGMOID_SLOPE = 0.25
"""Against tanh's 1. The energies make up for it, or attention would be slow to sharpen."""


class Gru(nn.Module):
    """Unlike torch's own, it multiplies in mixed precision, and lets its inputs be projected before the loop."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.every_step = size, EveryStep()
        self.input, self.state = Linear(inputs, 3 * size), Linear(size, 3 * size)
        self.bias = nn.Parameter(torch.zeros(3 * size))

    def cell(self) -> Callable[[Tensor, Tensor], Tensor]:
        """For one pass: from `self.input(x)` and a state to the next state."""
        project, sizes = self.every_step(self.state), [2 * self.size, self.size]

        def advance(projected: Tensor, state: Tensor) -> Tensor:
            gates, news = torch.split(projected + self.bias, sizes, 1)
            own_gates, own_news = torch.split(project(state), sizes, 1)
            reset, update = (gates + own_gates).sigmoid().chunk(2, 1)
            # This is tanh at half the slope. On some CPUs tanh itself is far slower.
            return state.lerp(2 * torch.addcmul(news, reset, own_news).sigmoid() - 1, update)

        return advance

    def forward(self, x: Tensor, sentences: Packed) -> Tensor:
        cell, initial = self.cell(), x.new_zeros(len(sentences.lengths), self.size)
        return sentences.recur(lambda projected, _, state: cell(projected, state), self.input(x), initial)


class RNNSearch(Network):
    """Embeddings and every GRU have the shape's width, so annotations and contexts have twice that."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        width = shape.width
        self.forwards, self.backwards = Gru(width, width), Gru(width, width)
        self.encoder_norm = nn.LayerNorm(2 * width)
        self.bridge = Linear(2 * width, width)
        self.key, self.query = Linear(2 * width, width), Linear(width, width)
        self.energy = nn.Parameter(torch.randn(width) * width**-0.5)
        self.word_reader, self.context_reader = Gru(width, width), Gru(2 * width, width)
        self.inner, self.output = Linear(4 * width, 4 * width), Linear(4 * width, width)
        self.direct = Linear(4 * width, width)
        self.decoder_norm = nn.LayerNorm(width)
        self.attention, self.activation, self.every_step = AdditiveAttention(), nn.ReLU(inplace=True), EveryStep()

    def encode(self, source: Packed) -> Memory:
        words, mirror = self._embed(self.source_embedding or self.target_embedding, source.tokens), source.mirror
        backwards = self.backwards(words.index_select(0, mirror), source).index_select(0, mirror)
        states = torch.cat([self.forwards(words, source), backwards], dim=1)
        annotations = self.encoder_norm(self.dropout(states, residual=words.repeat(1, 2)))
        mean = source.pad(annotations).sum(1) / source.mask.sum(1, keepdim=True)
        initial = torch.cat([self.bridge(mean).tanh(), torch.zeros_like(mean)], dim=1)
        return Memory(source, [self.key(annotations)], [annotations], initial)

    def decode(self, prefixes: Prefixes) -> Tensor:
        """A state is the GRUs', followed by the context that they read."""
        memory = prefixes.memory
        assert memory is not None
        assert memory.initial is not None
        attend = self.attention(memory.source, memory.keys[0], memory.values[0], self.energy / SIGMOID_SLOPE)
        read_word, read_context = self.word_reader.cell(), self.context_reader.cell()
        query, project = self.every_step(self.query), self.every_step(self.context_reader.input)

        def step(word: Tensor, sentences: Tensor, parents: Tensor) -> Tensor:
            state = read_word(word, parents[:, : self.shape.width])
            context = attend(query(state), sentences)
            return torch.cat([read_context(project(context), state), context], dim=1)

        words = self._embed(self.target_embedding, prefixes.tokens)
        states = prefixes.recur(step, self.word_reader.input(words), memory.initial)
        x = torch.cat([words, self.dropout(states)], dim=1)
        deep = self.output(self.activation(self.inner(x)))
        return self.decoder_norm.forward(self.dropout(deep, residual=self.direct(x)))

    def _embed(self, embedding: nn.Embedding, tokens: Tensor) -> Tensor:
        return self.dropout.forward(F.layer_norm(embedding(tokens), [self.shape.width]))
