"""Teacher forcing: every prefix of whole target sentences at once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.models.attention import attend
from tutti.jobs.models.network import Memory, Network, Recurrence
from tutti.jobs.models.packed import Packed, upload


@dataclass
class Forced:
    """The `Prefixes` of one target for each source. Each target starts with BOS."""

    target: Packed
    memory: Memory | None

    @property
    def tokens(self) -> Tensor:
        return self.target.tokens

    @property
    def positions(self) -> Tensor:
        return self.target.positions

    def attend_past(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return attend(query, key, value, self.target, self.target, causal=True)

    def attend_source(self, layer: int, query: Tensor) -> Tensor:
        assert self.memory is not None
        return attend(query, self.memory.keys[layer], self.memory.values[layer], self.target, self.memory.source)

    def recur(self, step: Recurrence, initial: Tensor) -> Tensor:
        # With the longest sentences first, those that are still running are always the first few.
        lengths, device = self.target.lengths, self.target.device
        order = np.argsort(-lengths, kind="stable")
        running = lengths[order] > np.arange(self.target.longest)[:, None]
        rows = (self.target.offsets[order] + np.arange(self.target.longest)[:, None])[running]
        sentences = upload(order, device)
        states = [initial.index_select(0, sentences)]
        for level in upload(rows, device).split(running.sum(1).tolist()):
            states.append(step(level, sentences[: len(level)], states[-1][: len(level)]))
        return torch.cat(states[1:]).index_select(0, upload(rows.argsort(), device))


def force(network: Network, source: Packed | None, target: Packed) -> Tensor:
    """[target tokens, width], the state after each token of targets that start with BOS."""
    memory = network.encode(source) if source else None
    return network.decode(Forced(target, memory), memory)
