"""A linear layer whose weights are laid out once for the product, in float32 or in 16-bit integers.

BLAS lays them out again in every call, which is most of the work when a step has few rows.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tutti.jobs.kernels.matmul import left_factor, multiply_listed, multiply_rows, right_factor

WHOLE = 1 << 30
"""As the size of a block: one scale for each vector."""


class PanelLinear(nn.Module):
    """Outputs that only fill the last panel are -inf."""

    def __init__(self, weight: Tensor, bias: Tensor | None, integers: bool) -> None:
        super().__init__()
        self.weight, self.bias, self.outputs = weight, bias, len(weight)
        self.panels, self.scales, _ = right_factor(weight.detach().numpy(), WHOLE if integers else None)
        self.columns = self.scales.shape[1]
        bias = torch.zeros(self.outputs) if bias is None else bias.detach()
        self.start = F.pad(bias, (0, self.columns - self.outputs), value=-torch.inf).numpy()[None]

    def forward(self, x: Tensor) -> Tensor:
        """[..., inputs] to [..., outputs]."""
        out = np.empty((x.shape[:-1].numel(), self.outputs), np.float32)
        self.write(x.flatten(0, -2).contiguous().numpy(), out)
        return torch.from_numpy(out.reshape(*x.shape[:-1], self.outputs))

    def write(self, x: Any, out: Any) -> None:
        """From a contiguous array into the first rows of another, which may be as wide as the panels."""
        multiply_rows(x, (self.panels, self.scales), self.start, out[: len(x)])

    def write_listed(self, x: Any, owners: Any, listed: tuple[Any, Any], out: Any) -> None:
        """For integers: only the outputs that are listed for each row's owner, then a vector of -inf."""
        lanes, scales, _ = left_factor(x, WHOLE)
        multiply_listed(lanes[0, 0], scales[0], (self._rows, self.scales[0], self.start[0]), owners, listed, out)

    @cached_property
    def _rows(self) -> Any:
        return torch.from_numpy(self.panels[0]).mT.contiguous().flatten(0, 1).numpy()
