"""A decoder's step as a CUDA graph. A step of few rows takes the card less time than the host needs to launch it."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from tutti.jobs.models.native.attention import KeyLists
from tutti.jobs.models.native.cache import Cache, Decode
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Recurrence

SIZES = 256, 1024, 2048
"""The rows to which a step is padded. With more, the card is the slower of the two and a graph gains nothing."""


class Recorder:
    """Its graphs share one pool of memory, so what one computes lasts only until the next replay of any.

    A process needs exactly one, whose pool outlives all graphs. They share cuBLAS's workspace, and torch frees that
    when any of them is destroyed.
    """

    last: torch.cuda.CUDAGraph | None = None

    def record(self, function: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        """What repeats the function's operations on the same memory, and where that leaves the result."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(_side_stream()):  # torch.cuda.graph would also empty the allocator's cache.
            graph.capture_begin(self.last.pool() if self.last else None, capture_error_mode="thread_local")
            try:
                result = function()
            finally:
                graph.capture_end()
        self.last = graph
        return graph.replay, result


RECORDER = Recorder()


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


class PaddedStep(Prefixes):
    """A step of a fixed size, in tensors that stay where they are. Spare rows write to slots that are not yet used."""

    def __init__(self, cache: Cache, size: int) -> None:
        self.memory, self.layers, self.size = cache.memory, dict(cache.layers), size
        self.columns, self.paths = cache.tokens.new_zeros(5, size), cache.tokens.new_zeros(size, cache.steps)
        self.tokens, self.positions, depths, owners, lengths = self.columns
        self.slots = torch.arange(size, device=self.paths.device)
        self.past = KeyLists(self.paths, self.slots.clone(), depths, most_rows=1)
        self.source = KeyLists(cache.memory.source.rows, owners, lengths, most_rows=size)
        self.first = 0

    def copy(self, cache: Cache) -> None:
        assert isinstance(cache.source, KeyLists)
        assert isinstance(cache.past, KeyLists)
        rows, depth = cache.paths.shape
        columns = cache.tokens, cache.positions, cache.past.counts, cache.owners, cache.source.counts
        self.columns[:, :rows], self.paths[:rows, :depth] = torch.stack(columns), cache.paths
        self.slots += cache.fresh.start - self.first
        self.first = cache.fresh.start

    def remember(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = self.layers[layer]
        return keys.index_copy_(0, self.slots, key), values.index_copy_(0, self.slots, value)

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        raise TypeError("A recurrent decoder's step is not recorded.")


class ReplayedCache(Cache):
    """It records the network's own `decode`, and again whenever the size changes or the keys and values move."""

    padded: PaddedStep | None = None

    def __init__(self, recorder: Recorder, decode: Decode, memory: Memory, width: int, steps: int) -> None:
        super().__init__(decode, memory, width, steps)
        self.recorder, self.most_rows = recorder, -(-width * len(memory.source.lengths) // 16) * 16
        self.expected += min(self.most_rows, SIZES[-1])

    def compute(self) -> Tensor:
        rows = len(self.tokens)
        if rows > SIZES[-1] or not self.layers:  # The first step loads the kernels, and makes the cache.
            return super().compute()
        size = min(self.most_rows, *(each for each in SIZES if each >= rows))
        for layer, (keys, _) in self.layers.items():
            self.room(layer, keys, self.fresh.start + size)
        if not (self.padded and self.padded.size == size and self.padded.layers[0] is self.layers[0]):
            self.padded = padded = PaddedStep(self, size)
            self.replay, self.result = self.recorder.record(lambda: self.decode(padded))
        self.padded.copy(self)
        self.replay()
        return self.result[:rows].clone()
