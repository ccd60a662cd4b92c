"""What every architecture offers, and what it asks of its caller.

A network computes on rows, one for each target prefix, and does not know how the prefixes relate. Its caller does, and
hands it a `Prefixes`: whole sentences in training, a cache in search, a tree in forced scoring.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from tutti.jobs.models.packed import Packed, Recurrence
from tutti.jobs.models.settings import Init, Shape


@dataclass
class Memory:
    """What the decoder reads of `m` encoded source tokens."""

    source: Packed
    keys: list[Tensor]
    """[m, heads, size] for each decoder layer. RNNsearch has one, without heads."""
    values: list[Tensor]
    initial: Tensor | None = None
    """[sentences, size], the state from which a recurrent decoder starts."""


class Prefixes(Protocol):
    """`n` target prefixes, each known by its last token. Queries, keys and values are [n, heads, size], not scaled."""

    @property
    def tokens(self) -> Tensor:
        """[n], BOS for the empty prefix."""

    @property
    def positions(self) -> Tensor:
        """[n], zero for the empty prefix."""

    def attend_past(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Each prefix attends to itself and to its own prefixes."""

    def attend_source(self, layer: int, query: Tensor) -> Tensor:
        """Each prefix attends to its source sentence, in the memory's keys and values for this layer."""

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        """The states [n, size] that `step` gives, parents first. An empty prefix's parent is `initial[sentence]`."""


class Network(nn.Module, ABC):
    """The layers below the output layer. Logits are `decode(...) @ output_weight.T`."""

    def __init__(self, shape: Shape, dropout: float = 0.0) -> None:
        super().__init__()
        self.shape = shape
        self.dropout = dropout
        self.target_embedding = nn.Embedding(shape.target_size, shape.width)
        self.source_embedding = nn.Embedding(shape.source_size, shape.width) if shape.source_size else None

    @abstractmethod
    def encode(self, source: Packed) -> Memory:
        """Each source sentence ends in EOS. A language model has no encoder."""

    @abstractmethod
    def decode(self, prefixes: Prefixes, memory: Memory | None) -> Tensor:
        """[n, width], the state from which each prefix predicts its next token."""

    @property
    def output_weight(self) -> Tensor:
        """[target vocabulary, width], tied to the target embeddings. There is no bias."""
        return self.target_embedding.weight

    @property
    def device(self) -> torch.device:
        return self.output_weight.device

    @property
    def size(self) -> int:
        """The number of parameters."""
        return sum(weight.numel() for weight in self.parameters())

    @property
    def dropout_now(self) -> float:
        return self.dropout if self.training else 0.0

    def compile_layers(self) -> None:
        """Use compiled code for passes in training mode, if the architecture gains by it."""

    def initialise(self, init: Init) -> None:
        """All three ways give a matrix Glorot's variance, so that one learning rate suits them.

        Embeddings start small: as they are also the output layer, large ones would begin by predicting their input.
        """
        for name, weight in self.named_parameters():
            if "embedding" in name:
                nn.init.normal_(weight, std=self.shape.width**-0.5 / 3)
            elif weight.ndim == 1:
                continue
            elif init == "uniform":
                nn.init.xavier_uniform_(weight)
            elif init == "normal":
                nn.init.xavier_normal_(weight)
            else:
                nn.init.orthogonal_(weight, gain=(2 * max(weight.shape) / sum(weight.shape)) ** 0.5)
