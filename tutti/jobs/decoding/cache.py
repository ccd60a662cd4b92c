"""The prefixes of a search, one step at a time."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.decoding.cpu.step import Stepper
from tutti.jobs.decoding.inference import Frozen
from tutti.jobs.decoding.reach import Reach, source_slots
from tutti.jobs.models.network import Network
from tutti.jobs.models.packed import Packed, Recurrence
from tutti.jobs.simd import LANES


class Cache:
    """What one network keeps of a batch between steps.

    Keys and values are written once, one slot a row, and never moved. A row knows the slots of its ancestors, so
    reordering the beam copies only those numbers.
    """

    tokens: Tensor
    positions: Tensor

    def __init__(self, network: Network, source: Packed, width: int) -> None:
        self.network, self.width = network, width
        self.memory = network.encode(source)
        self.sources = source_slots(source)
        self.paths = source.tokens.new_empty(len(source.lengths), 0)
        self.states = self.memory.initial
        self.layers: dict[int, tuple[Tensor, Tensor]] = {}
        self.expected, self.used = width * len(source.tokens) * 3 // 2, 0

    def step(self, tokens: Tensor, parents: Tensor, owners: Tensor) -> Tensor:
        """[n, width], the states of the last step's rows `parents` [n] continued by `tokens` [n].

        Before the first step, there is one row for each sentence. `owners` [n] are the rows' sentences, sorted.
        """
        rows = torch.arange(len(tokens), device=tokens.device)
        self.tokens, self.parents = tokens, parents
        self.positions = torch.full_like(tokens, self.paths.shape[1])
        self.paths = torch.cat([self.paths.index_select(0, parents), (rows + self.used)[:, None]], dim=1)
        self.past = Reach(self.paths, rows, self.positions + 1, most_rows=1)
        self.source = Reach.of_sources(self.sources, owners, most_rows=self.width)
        self.fresh = slice(self.used, self.used + len(tokens))
        self.used = self.fresh.stop
        return self.network.decode(self, self.memory)

    def attend_past(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        keys, values = self.layers.get(layer) or (key[:0], value[:0])
        if keys.shape[0] < self.used:
            keys, values = self.layers[layer] = self._grown(keys), self._grown(values)
        keys[self.fresh], values[self.fresh] = key, value
        return self.past.attend(query, keys, values)

    def attend_source(self, layer: int, query: Tensor) -> Tensor:
        return self.source.attend(query, self.memory.keys[layer], self.memory.values[layer])

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        assert self.states is not None
        self.states = step(inputs, self.source.groups, self.states.index_select(0, self.parents))
        return self.states

    def _grown(self, slots: Tensor) -> Tensor:
        shape = max(self.expected, self.used * 3 // 2), *slots.shape[1:]
        grown = _on_huge_pages(shape) if slots.is_cpu else slots.new_empty(shape)
        grown[: len(slots)] = slots
        return grown


class FusedCache(Cache):
    """The same for a network that has a `Stepper`."""

    def __init__(self, network: Network, source: Packed, width: int, stepper: Stepper) -> None:
        super().__init__(network, source, width)
        self.stepper, self.room = stepper, 0
        self.trail, (self.slots, self.lengths) = self.paths.numpy(), (each.numpy() for each in self.sources)
        self.arrays: list[Any] = []

    def step(self, tokens: Tensor, parents: Tensor, owners: Tensor) -> Tensor:
        groups, position, used = owners.numpy(), self.trail.shape[1], self.used
        rows = np.arange(len(groups))
        self.trail = np.concatenate([self.trail[parents.numpy()], (rows + used)[:, None]], axis=1)
        self.used += len(rows)
        if self.room < self.used:
            self._grow()
        past, source = (self.trail, rows, np.full(len(rows), position + 1)), (self.slots, groups, self.lengths[groups])
        return self.stepper(tokens.numpy(), position, self.arrays, used, past, source)

    def _grow(self) -> None:
        self.arrays = []
        for layer, memory in enumerate(zip(self.memory.keys, self.memory.values, strict=True)):
            keys, values = self.layers.get(layer) or (memory[0][:0], memory[1][:0])
            own = self.layers[layer] = self._grown(keys), self._grown(values)
            self.arrays.append([tuple(each.contiguous().numpy() for each in pair) for pair in (own, memory)])
            self.room = len(own[0])


def cache_for(frozen: Frozen, source: Packed, width: int) -> Cache:
    network, stepper = frozen.network, frozen.stepper
    return FusedCache(network, source, width, stepper) if stepper else Cache(network, source, width)


def _on_huge_pages(shape: tuple[int, ...]) -> Tensor:
    """Fresh small pages are slow to touch. NumPy asks for huge ones, but does not align its arrays to a vector."""
    numbers = torch.from_numpy(np.empty(math.prod(shape) + LANES, np.float32))
    return numbers.narrow(0, -numbers.data_ptr() // 4 % LANES, math.prod(shape)).view(shape)
