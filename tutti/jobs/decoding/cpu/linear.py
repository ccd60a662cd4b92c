"""A linear layer whose weights are laid out once for the product, in float32 or in 16-bit integers.

BLAS lays them out again in every call, which is most of the work when a step has few rows.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit
from torch import Tensor, nn

from tutti.jobs.models.cpu_products import left_factor, multiply_rows, right_factor
from tutti.jobs.simd import LANES, floats, load, spread, store, total

WHOLE = 1 << 30
"""As the size of a block: one scale for each vector."""


class PanelLinear(nn.Module):
    """Outputs that only fill the last panel are -inf."""

    def __init__(self, weight: Tensor, bias: Tensor | None, integers: bool) -> None:
        super().__init__()
        self.outputs = len(weight)
        self.panels, self.scales, _ = right_factor(weight.detach().numpy(), WHOLE if integers else None)
        self.columns = self.scales.shape[1]
        bias = torch.zeros(self.outputs) if bias is None else bias.detach()
        self.bias = F.pad(bias, (0, self.columns - self.outputs), value=-torch.inf).numpy()[None]

    def forward(self, x: Tensor) -> Tensor:
        """[..., inputs] to [..., outputs]."""
        out = np.empty((x.shape[:-1].numel(), self.outputs), np.float32)
        self.write(x.flatten(0, -2).contiguous().numpy(), out)
        return torch.from_numpy(out.reshape(*x.shape[:-1], self.outputs))

    def write(self, x: Any, out: Any) -> None:
        """From a contiguous array into the first rows of another, which may be as wide as the panels."""
        multiply_rows(x, (self.panels, self.scales), self.bias, out[: len(x)])

    def write_listed(self, x: Any, owners: Any, listed: tuple[Any, Any], out: Any) -> None:
        """For integers and no bias: only the outputs that are listed for each row's owner, then a vector of -inf."""
        lanes, scales, _ = left_factor(x, WHOLE)
        _multiply_listed(lanes[0, 0], scales[0], self._rows, self.scales[0], owners, listed, out)

    @cached_property
    def _rows(self) -> Any:
        return torch.from_numpy(self.panels[0]).mT.contiguous().flatten(0, 1).numpy()


@njit(cache=True, nogil=True, error_model="numpy")
def _multiply_listed(x: Any, x_scales: Any, weights: Any, scales: Any, owners: Any, listed: Any, out: Any) -> None:
    """Up to four rows of a sentence by one token at a time. Panels for each sentence would not stay in the cache."""
    tokens, offsets = listed
    first = 0
    while first < len(x):
        owner = owners[first]
        last = first + np.searchsorted(owners[first : first + 4], owner, side="right") - 1
        a, b, c, d = np.uintp(first), np.uintp(min(first + 1, last)), np.uintp(min(first + 2, last)), np.uintp(last)
        count = offsets[owner + 1] - offsets[owner]
        for place in range(count):
            token, column = np.uintp(tokens[offsets[owner] + place]), np.uintp(place)
            sum_a = sum_b = sum_c = sum_d = spread(np.int32(0))
            for k in range(0, x.shape[1], LANES):
                own = load(weights, (token, k))
                sum_a, sum_b = sum_a + own * load(x, (a, k)), sum_b + own * load(x, (b, k))
                sum_c, sum_d = sum_c + own * load(x, (c, k)), sum_d + own * load(x, (d, k))
            out[a, column] = total(floats(sum_a)) * scales[token] * x_scales[a]
            out[b, column] = total(floats(sum_b)) * scales[token] * x_scales[b]
            out[c, column] = total(floats(sum_c)) * scales[token] * x_scales[c]
            out[d, column] = total(floats(sum_d)) * scales[token] * x_scales[d]
        for row in range(first, last + 1):
            store(out, (row, count), spread(-np.inf))
        first = last + 1
