"""Teacher forcing: every prefix of whole target sentences at once."""

from dataclasses import dataclass

from torch import Tensor

from tutti.jobs.models.attention import attend
from tutti.jobs.models.network import Memory, Network
from tutti.jobs.models.packed import Packed, Recurrence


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

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        return self.target.recur(step, inputs, initial)


def force(network: Network, source: Packed | None, target: Packed) -> Tensor:
    """[target tokens, width], the state after each token of targets that start with BOS."""
    memory = network.encode(source) if source else None
    return network.decode(Forced(target, memory), memory)
