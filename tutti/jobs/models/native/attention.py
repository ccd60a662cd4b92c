"""Scaled dot-product attention and additive attention, and the two ways to say which keys a query sees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from tutti.jobs.models.packed import Packed, places_in_groups

BACKENDS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""Not cuDNN, which builds a plan for each new shape."""

Reader = Callable[[Tensor, Tensor], Tensor]
"""From queries [k, width] and their sentences [k] to contexts [k, size]."""


@dataclass
class KeyLists:
    """Row `r` of `n` sees the keys at `slots[groups[r], :counts[r]]`: its ancestors, or its source sentence."""

    slots: Tensor
    """[groups, longest]"""
    groups: Tensor
    """[n], sorted."""
    counts: Tensor
    """[n]"""
    most_rows: int
    """No group has more rows."""

    @classmethod
    def of_sentences(cls, keys: Packed, owners: Tensor, most_rows: int) -> Self:
        return cls(keys.rows, owners, keys.device_lengths.index_select(0, owners), most_rows)

    @property
    def lists(self) -> Self:
        return self

    @cached_property
    def seating(self) -> tuple[Tensor, Tensor]:
        """Each row's seat in [groups * most_rows], and the mask [groups, 1, most_rows, longest]."""
        groups, longest = self.slots.shape
        seats = self.groups * self.most_rows + places_in_groups(self.groups)
        counts = self.counts.new_ones(groups * self.most_rows).index_copy_(0, seats, self.counts)
        return seats, torch.arange(longest, device=seats.device) < counts.view(groups, 1, self.most_rows, 1)


@dataclass
class SentencePairs:
    """Sentence `i` of the queries sees sentence `i` of the keys. It is a case of `KeyLists` with faster kernels."""

    queries: Packed
    keys: Packed
    causal: bool = False

    @cached_property
    def lists(self) -> KeyLists:
        queries = self.queries
        if self.causal:
            return KeyLists(self.keys.rows, queries.owners, queries.positions + 1, queries.longest)
        return KeyLists.of_sentences(self.keys, queries.owners, queries.longest)


Visible = KeyLists | SentencePairs


class Attention(nn.Module):
    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Visible) -> Tensor:
        """From queries [n, heads, size], and keys and values [slots, heads, size], to [n, heads, size]."""
        return _attend(query, key, value, visible.lists, visible.lists.seating[1])


def _attend(query: Tensor, key: Tensor, value: Tensor, lists: KeyLists, mask: Tensor) -> Tensor:
    seats, groups = lists.seating[0], len(lists.slots)
    padded = query.new_zeros(groups * lists.most_rows, *query.shape[1:]).index_copy_(0, seats, query)
    key, value = (rows.index_select(0, lists.slots.flatten()) for rows in (key, value))
    query, key, value = (rows.unflatten(0, (groups, -1)).transpose(1, 2) for rows in (padded, key, value))
    with sdpa_kernel(BACKENDS):
        context = F.scaled_dot_product_attention(query, key, value, attn_mask=mask)
    return context.transpose(1, 2).flatten(0, 1).index_select(0, seats)


class BiasedAttention(nn.Module):
    """Attention with a fixed `bias` [n, heads, longest] on its scores, such as T5's for relative positions."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, lists: KeyLists, bias: Tensor) -> Tensor:
        (seats, mask), groups = lists.seating, len(lists.slots)
        seated = query.new_zeros(groups * lists.most_rows, *bias.shape[1:]).index_copy_(0, seats, bias.to(query.dtype))
        return _attend(
            query, key, value, lists, seated.unflatten(0, (groups, -1)).transpose(1, 2).where(mask, -torch.inf)
        )


class AdditiveAttention(nn.Module):
    """Bahdanau et al. 2015: a source token's score is `energy · sigmoid(key + query)`.

    The paper has tanh, which differs only by scales that the weights take up and a shift that the softmax removes.
    """

    def forward(self, source: Packed, keys: Tensor, values: Tensor, energy: Tensor) -> Reader:
        """For the steps of one pass, over keys [source tokens, width] and values [source tokens, size]."""
        keys, values = source.pad(keys), source.pad(values)

        def read(query: Tensor, sentences: Tensor) -> Tensor:
            scores = (keys.index_select(0, sentences) + query[:, None]).sigmoid() @ energy.to(query.dtype)
            weights = scores.masked_fill(~source.mask[sentences], -torch.inf).softmax(1)
            return (weights[:, None].to(values.dtype) @ values.index_select(0, sentences)).squeeze(1)

        return read
