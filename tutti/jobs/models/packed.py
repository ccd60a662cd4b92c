"""Sentences laid end to end, so that no layer computes on padding."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tutti.jobs.arrays import Indices, offsets_of
from tutti.jobs.models.device import Device

Recurrence = Callable[[Tensor, Tensor, Tensor], Tensor]
"""From the inputs of k rows, their sentences [k] and their parents' states [k, size] to their own states [k, size]."""


def places_in_groups(groups: Tensor) -> Tensor:
    """Each row's place in its group, for sorted groups."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


@dataclass
class Packed:
    """`n` tokens of `sentences` sentences, none empty. The layout is known on the host, so that nothing waits."""

    tokens: Tensor
    """[n]"""
    lengths: Indices
    """[sentences]"""
    device: Device

    @cached_property
    def longest(self) -> int:
        return int(self.lengths.max())

    @cached_property
    def offsets(self) -> Indices:
        """[sentences + 1], where each sentence starts."""
        return offsets_of(self.lengths)

    @cached_property
    def device_offsets(self) -> Tensor:
        return self.device.upload(self.offsets.astype(np.int32))

    @cached_property
    def device_lengths(self) -> Tensor:
        return self.device.upload(self.lengths)

    @cached_property
    def owners(self) -> Tensor:
        """[n], each token's sentence."""
        return self.device.upload(np.arange(len(self.lengths)).repeat(self.lengths))

    @cached_property
    def rows(self) -> Tensor:
        """[sentences, longest], where each sentence's tokens lie. Its last fills the row."""
        return self.device.upload(
            np.minimum(self.offsets[:-1, None] + np.arange(self.longest), self.offsets[1:, None] - 1)
        )

    @cached_property
    def positions(self) -> Tensor:
        """[n], each token's place in its sentence."""
        return self.device.upload(np.arange(self.offsets[-1]) - self.offsets[:-1].repeat(self.lengths))

    @cached_property
    def mirror(self) -> Tensor:
        """[n], the rows with each sentence backwards."""
        ends = (self.offsets[:-1] + self.offsets[1:] - 1).repeat(self.lengths)
        return self.device.upload(ends - np.arange(len(ends)))

    @cached_property
    def mask(self) -> Tensor:
        """[sentences, longest], true at the tokens."""
        return self.device.upload(self._mask)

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
        sentences = self.device.upload(order)
        states = [initial.index_select(0, sentences)]
        for level in inputs.index_select(0, self.device.upload(rows)).split(running.sum(1).tolist()):
            states.append(step(level, sentences[: len(level)], states[-1][: len(level)]))
        return torch.cat(states[1:]).index_select(0, self.device.upload(rows.argsort()))

    @cached_property
    def _mask(self) -> NDArray[np.bool_]:
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def _slots(self) -> Tensor:
        return self.device.upload(np.flatnonzero(self._mask))
