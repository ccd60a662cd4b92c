"""The KV cache: the prefixes of a search, one step at a time."""

from collections.abc import Callable

import torch
from torch import Tensor

from tutti.jobs.data.vocabulary import BOS
from tutti.jobs.models.native.attention import KeyLists
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Recurrence

Decode = Callable[[Prefixes], Tensor]


class Cache(Prefixes):
    """A `Decoding`. Keys and values are written once, one slot a row, and never moved.

    A row knows the slots of its ancestors, so reordering the beam copies only those numbers.
    """

    memory: Memory

    def __init__(self, decode: Decode, memory: Memory, width: int, steps: int) -> None:
        self.decode, self.memory, self.width, self.steps = decode, memory, width, steps
        self.paths = memory.source.tokens.new_empty(len(memory.source.lengths), 0)
        self.states = memory.initial
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}
        self.expected, self.used = width * len(memory.source.tokens) * 3 // 2, 0

    def step(self, tokens: Tensor | None, parents: Tensor, owners: Tensor) -> Tensor:
        return self.advance(torch.full_like(owners, BOS) if tokens is None else tokens, parents, owners)

    def advance(self, tokens: Tensor, parents: Tensor, owners: Tensor) -> Tensor:
        rows = torch.arange(len(tokens), device=tokens.device)
        self.tokens, self.parents, self.owners = tokens, parents, owners
        self.positions = torch.full_like(tokens, self.paths.shape[1])
        self.paths = torch.cat([self.paths.index_select(0, parents), (rows + self.used)[:, None]], dim=1)
        self.past = KeyLists(self.paths, rows, self.positions + 1, most_rows=1)
        self.source = KeyLists.of_sentences(self.memory.source, owners, most_rows=self.width)
        self.fresh = slice(self.used, self.used + len(tokens))
        self.used = self.fresh.stop
        return self.compute()

    def compute(self) -> Tensor:
        return self.decode(self)

    def remember(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.room(layer, key, self.used)
        keys[self.fresh], values[self.fresh] = key, value
        return keys, values

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        assert self.states is not None
        self.states = step(inputs, self.owners, self.states.index_select(0, self.parents))
        return self.states

    def room(self, layer: int, like: Tensor, slots: int) -> tuple[Tensor, Tensor]:
        """A layer's keys and values, grown if need be to hold so many slots."""
        old = self.layers.get(layer) or (like[:0], like[:0])
        if len(old[0]) < slots:
            shape, device = (max(self.expected, slots * 3 // 2), *like.shape[1:]), self.memory.source.device
            keys, values = self.layers[layer] = device.empty(shape, like.dtype), device.empty(shape, like.dtype)
            keys[: len(old[0])], values[: len(old[1])] = old
        return self.layers[layer]
