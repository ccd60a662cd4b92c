"""RNNsearch (Bahdanau et al. 2015): a bidirectional GRU encoder, and a GRU decoder with additive attention.

Embeddings and each direction of the encoder have the shape's width, and the decoder's state has twice that.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from tutti.jobs.models.dropout import dropout
from tutti.jobs.models.network import Memory, Network, Prefixes
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import Shape


class RNNSearch(Network):
    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__(shape, dropout)
        width, size = shape.width, 2 * shape.width
        self.encoder = nn.GRU(width, width, batch_first=True, bidirectional=True)
        self.bridge = nn.Linear(size, size)
        self.key = nn.Linear(size, width)
        self.query = nn.Linear(size + width, width, bias=False)
        self.energy = nn.Parameter(torch.empty(width).uniform_(-(width**-0.5), width**-0.5))
        self.cell = nn.GRUCell(width + size, size)
        self.readout = nn.Linear(width + 2 * size, width)
        self.norm = nn.LayerNorm(width)

    def encode(self, source: Packed) -> Memory:
        words = source.pad(self._embed(self.source_embedding or self.target_embedding, source.tokens))
        sequences = pack_padded_sequence(
            words, torch.from_numpy(source.lengths), batch_first=True, enforce_sorted=False
        )
        with torch.autocast(self.device.type, enabled=False):  # Autocast would run a GRU in fp16, which overflows.
            annotations, _ = pad_packed_sequence(self.encoder(sequences)[0], batch_first=True)
        annotations = dropout(annotations, self.dropout_now)
        mean = annotations.sum(1) / source.mask.sum(1, keepdim=True)
        initial = torch.cat([self.bridge(mean).tanh(), torch.zeros_like(mean)], dim=1)
        return Memory(source, [self.key(annotations)], [annotations], initial)

    def decode(self, prefixes: Prefixes, memory: Memory | None) -> Tensor:
        """A state is the GRU's, followed by the context that it read. Attention also sees the last word."""
        assert memory is not None
        assert memory.initial is not None
        words = self._embed(self.target_embedding, prefixes.tokens)

        def step(rows: Tensor, sentences: Tensor, parents: Tensor) -> Tensor:
            word, hidden = words.index_select(0, rows), parents.chunk(2, dim=1)[0]
            context = self._read(memory, sentences, self.query(torch.cat([hidden, word], dim=1)))
            with torch.autocast(self.device.type, enabled=False):
                return torch.cat([self.cell(torch.cat([word, context], dim=1), hidden), context], dim=1)

        states = dropout(prefixes.recur(step, memory.initial), self.dropout_now)
        return self.norm.forward(self.readout(torch.cat([words, states], dim=1)).tanh())

    def _read(self, memory: Memory, sentences: Tensor, query: Tensor) -> Tensor:
        """The context [k, 2 * width] of each query [k, width]."""
        keys, annotations = memory.keys[0].index_select(0, sentences), memory.values[0].index_select(0, sentences)
        energies = (keys + query[:, None]).tanh() @ self.energy
        weights = energies.masked_fill(~memory.source.mask[sentences], -torch.inf).softmax(1)
        return (weights[:, None] @ annotations).squeeze(1)

    def _embed(self, embedding: nn.Embedding, tokens: Tensor) -> Tensor:
        return dropout(embedding(tokens) * self.shape.width**0.5, self.dropout_now)
