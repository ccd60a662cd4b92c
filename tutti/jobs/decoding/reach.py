"""Attention in which each row has its own list of keys: its ancestors in a search or a tree, or its source sentence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import sdpa_kernel

from tutti.jobs.decoding.cpu.attention import kernel
from tutti.jobs.decoding.cpu.attention_gradient import Attention
from tutti.jobs.models.attention import BACKENDS
from tutti.jobs.models.packed import Packed, upload
from tutti.jobs.simd import LANES


def ranks(groups: Tensor) -> Tensor:
    """Each row's place in its group, for sorted groups."""
    return torch.arange(len(groups), device=groups.device) - torch.searchsorted(groups, groups)


def source_slots(source: Packed) -> tuple[Tensor, Tensor]:
    """Where each sentence's tokens lie [sentences, longest], and how many they are [sentences]."""
    slots = np.minimum(source.offsets[:-1, None] + np.arange(source.longest), source.offsets[1:, None] - 1)
    return upload(slots, source.device), upload(source.lengths, source.device)


@dataclass
class Reach:
    """Row `r` of `n` attends to the keys at `slots[groups[r], :counts[r]]`."""

    slots: Tensor
    """[groups, longest]"""
    groups: Tensor
    """[n], sorted."""
    counts: Tensor
    """[n]"""
    most_rows: int
    """No group has more rows."""

    @classmethod
    def of_sources(cls, sources: tuple[Tensor, Tensor], owners: Tensor, most_rows: int) -> Self:
        slots, lengths = sources
        return cls(slots, owners, lengths.index_select(0, owners), most_rows)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """From queries [n, heads, size], and keys and values [slots, heads, size], to [n, heads, size]."""
        if not query.is_cpu or query.dtype != torch.float32 or query.shape[2] % LANES:
            return self._attend_padded(query, key, value)
        if query.requires_grad:
            context: Tensor = Attention.apply(query, key, value, self._arrays)  # type: ignore[no-untyped-call]
            return context
        out = np.empty(query.shape, np.float32)
        kernel(out.shape[2])(query.numpy(), key.numpy(), value.numpy(), *self._arrays, out)
        return torch.from_numpy(out)

    def _attend_padded(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        seats, mask = self._seating
        padded = query.new_zeros(len(self.slots) * self.most_rows, *query.shape[1:]).index_copy_(0, seats, query)
        key, value = (rows.index_select(0, self.slots.flatten()) for rows in (key, value))
        query, key, value = (rows.unflatten(0, (len(self.slots), -1)).transpose(1, 2) for rows in (padded, key, value))
        with sdpa_kernel(BACKENDS):
            context = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
        return context.transpose(1, 2).flatten(0, 1).index_select(0, seats)

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        return [self.slots.numpy(), self.groups.numpy(), self.counts.numpy()]

    @cached_property
    def _seating(self) -> tuple[Tensor, Tensor]:
        """Each row's seat in [groups * most_rows], and the mask [groups, 1, most_rows, longest]."""
        groups, longest = self.slots.shape
        seats = self.groups * self.most_rows + ranks(self.groups)
        counts = self.counts.new_ones(groups * self.most_rows).index_copy_(0, seats, self.counts)
        return seats, torch.arange(longest, device=seats.device) < counts.view(groups, 1, self.most_rows, 1)
