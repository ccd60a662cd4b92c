"""The small layers of which the architectures are built."""

from functools import partial

import torch
from torch import Tensor, nn

Linear = partial(nn.Linear, bias=False)

ROTARY_BASE = 1000
"""Sentences are short."""


class Dropout(nn.Dropout):
    def __init__(self) -> None:
        super().__init__(0.0)

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual + dropout(values)`."""
        values = super().forward(values) if self.training and self.p else values
        return values if residual is None else residual + values


def turns_of(positions: Tensor, size: int) -> Tensor:
    """[n, 2, size], the cosines and the sines with which `Rotary` turns the two halves of a head."""
    half = size // 2
    angles = positions[:, None] * ROTARY_BASE ** (torch.arange(half, device=positions.device) / -half)
    cosines, sines = angles.cos(), angles.sin()
    return torch.cat([cosines, cosines, -sines, sines], 1).view(-1, 2, size)


class Rotary(nn.Module):
    """Queries and keys are turned by their positions, so their product depends on their distance (Su et al. 2021)."""

    def forward(self, projected: Tensor, turns: Tensor) -> tuple[Tensor, ...]:
        """From [n, 3, heads, size] to queries, keys and values."""
        both, values = projected[:, :2], projected[:, 2]
        cosines, sines = turns[:, None, None].unbind(3)
        turned = torch.addcmul(both * cosines, both.roll(both.shape[3] // 2, 3), sines)
        return *turned.to(values.dtype).unbind(1), values


class EveryStep(nn.Identity):
    """Is given a layer that every step of a recurrence will call, and returns what the steps should call."""
