"""Dropout."""

import torch.nn.functional as F
from torch import Tensor


def dropout(values: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
    """`residual + dropout(values)`."""
    values = F.dropout(values, rate) if rate else values
    return values if residual is None else residual + values
