"""What a decoder is given.

A decoder computes on rows, one for each target prefix, and does not know how the prefixes relate. `Prefixes` tells it:
whole sentences in training (here), a KV cache in search (`cache`), and a tree in forced scoring (`tree`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from tutti.jobs.models.native.attention import SentencePairs, Visible
from tutti.jobs.models.packed import Packed, Recurrence

Remember = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


@dataclass
class Memory:
    """What the decoder reads of `m` encoded source tokens."""

    source: Packed
    keys: list[Tensor]
    """[m, heads, size] for each decoder layer. RNNsearch has one, without heads."""
    values: list[Tensor]
    initial: Tensor | None = None
    """[sentences, size], the state from which a recurrent decoder starts."""


class Prefixes(ABC):
    """`n` target prefixes, each known by its last token."""

    tokens: Tensor
    """[n], BOS for the empty prefix."""
    positions: Tensor
    """[n], zero for the empty prefix."""
    past: Visible
    """Each prefix sees itself and its own prefixes."""
    memory: Memory | None
    """A language model has none."""
    source: Visible
    """Each prefix sees its sentence in the memory."""

    def remember(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """Given these prefixes' keys and values [n, heads, size], all those to which `past` refers."""
        return key, value

    @abstractmethod
    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        """The states [n, size] that `step` gives, parents first. An empty prefix's parent is `initial[sentence]`."""


class Forced(Prefixes):
    """Teacher forcing: every prefix of one target for each source. Each target starts with BOS."""

    def __init__(self, target: Packed, memory: Memory | None) -> None:
        self.target, self.tokens, self.positions = target, target.tokens, target.positions
        self.past, self.memory = SentencePairs(target, target, causal=True), memory
        if memory:
            self.source = SentencePairs(target, memory.source)

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        return self.target.recur(step, inputs, initial)
