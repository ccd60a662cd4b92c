"""Sentences laid end to end, so that no layer computes on padding."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tutti.jobs.arrays import Indices, offsets_of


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

    @cached_property
    def _mask(self) -> NDArray[np.bool_]:
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        return upload(np.flatnonzero(self._mask), self.device)
