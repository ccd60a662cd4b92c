"""Sentences laid end to end, so that no layer computes on padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tutti.jobs.arrays import Indices, offsets_of

Recurrence = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From the inputs of k rows, their sentences [k] and their parents' states [k, size] to their own states [k, size]."""


def arrays(*tensors: Tensor) -> tuple[Any, ...]:
    """Views of tensors on the CPU, for a kernel."""
    return tuple(tensor.detach().numpy() for tensor in tensors)


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued there."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@dataclass
class Packed:
    """`n` tokens of `sentences` sentences, none empty. The layout is known on the host, so that nothing waits."""

    tokens: Tensor
    """[n]"""
    lengths: Indices
    """[sentences]"""

    @classmethod
    def of(cls, sentences: Sequence[Sequence[int]], device: torch.device) -> Self:
        tokens = np.fromiter(chain.from_iterable(sentences), np.int64)
        return cls(upload(tokens, device), np.fromiter(map(len, sentences), np.int64))

    @property
    def device(self) -> torch.device:
        return self.tokens.device

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def offsets(self) -> Indices:
        """[sentences + 1], where each sentence starts."""
        return offsets_of(self.lengths)

    @cached_property
    def device_offsets(self) -> Tensor:
        return upload(self.offsets.astype(np.int32), self.device)

    @cached_property
    def positions(self) -> Tensor:
        """[n], each token's place in its sentence."""
        return upload(np.arange(self.offsets[-1]) - self.offsets[:-1].repeat(self.lengths), self.device)

    @cached_property
    def mirror(self) -> Tensor:
        """[n], the rows with each sentence backwards."""
        ends = (self.offsets[:-1] + self.offsets[1:] - 1).repeat(self.lengths)
        return upload(ends - np.arange(len(ends)), self.device)

    @cached_property
    def mask(self) -> Tensor:
        """[sentences, longest], true at the tokens."""
        return upload(self._mask, self.device)

    def pad(self, rows: Tensor) -> Tensor:
        """[n, ...] to [sentences, longest, ...], with zeros after each sentence."""
        padded = rows.new_zeros(self._mask.size, *rows.shape[1:])
        return torch.unflatten(padded.index_copy_(0, self._slots, rows), 0, self._mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        """[sentences, longest, ...] to [n, ...]."""
        return padded.flatten(0, 1).index_select(0, self._slots)

    def recur(self, step: Recurrence, inputs: Tensor, initial: Tensor) -> Tensor:
        """The state [n, size] after each token, where a sentence starts from `initial[sentence]`."""
        # With the longest sentences first, those that are still running are always the first few.
        order = np.argsort(-self.lengths, kind="stable")
        running = self.lengths[order] > np.arange(self.longest)[:, None]
        rows = (self.offsets[order] + np.arange(self.longest)[:, None])[running]
        sentences = upload(order, self.device)
        states = [initial.index_select(0, sentences)]
        for level in inputs.index_select(0, upload(rows, self.device)).split(running.sum(1).tolist()):
            states.append(step(level, sentences[: len(level)], states[-1][: len(level)]))
        return torch.cat(states[1:]).index_select(0, upload(rows.argsort(), self.device))

    @cached_property
    def _mask(self) -> NDArray[np.bool_]:
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        return upload(np.flatnonzero(self._mask), self.device)
