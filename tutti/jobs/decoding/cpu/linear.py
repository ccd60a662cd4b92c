"""A linear layer whose weights are laid out once for the product, in float32 or in 16-bit integers.

BLAS lays them out again in every call, which is most of the work when a step has few rows. Here each row's result is
also the same, bit for bit, in any batch.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numba import njit
from torch import Tensor, nn

from tutti.jobs.simd import LANES, floats, load, spread, store, total

NORM = 32_000
"""The length of a quantised row. By Cauchy-Schwarz, no product of two such rows overflows 32 bits."""
CACHED_WEIGHTS = 1 << 16
"""As many as stay in a core's second-level cache while all rows pass by."""


class PanelLinear(nn.Module):
    """The weights stand in panels [outputs / LANES, inputs, LANES]. Outputs that only fill the last panel are -inf."""

    def __init__(self, weight: Tensor, bias: Tensor | None, integers: bool) -> None:
        super().__init__()
        self.outputs, self.integers = len(weight), integers
        spare = -self.outputs % LANES
        rows, self.scales = self._operand(F.pad(weight.detach(), (0, 0, 0, spare)))
        self.panels = torch.from_numpy(rows).unflatten(0, (-1, LANES)).mT.contiguous().numpy()
        bias = torch.zeros(self.outputs) if bias is None else bias.detach()
        self.bias = F.pad(bias, (0, spare), value=-torch.inf).numpy()

    def forward(self, x: Tensor) -> Tensor:
        """[..., inputs] to [..., outputs]."""
        if x.ndim != 2:
            return self.forward(x.flatten(0, -2)).reshape(*x.shape[:-1], -1)
        out = torch.empty(x.shape[0], len(self.bias))
        self.write(x, out.numpy())
        return out if len(self.bias) == self.outputs else out[:, : self.outputs]

    def write(self, x: Tensor, out: Any) -> None:
        """Into the first rows of a contiguous array that is as wide as the panels."""
        _multiply(*self._operand(x), self.panels, self.scales, self.bias, out)

    def write_listed(self, x: Tensor, owners: Any, listed: tuple[Any, Any], out: Any) -> None:
        """For integers and no bias: only the outputs that are listed for each row's owner, then a vector of -inf."""
        _multiply_listed(*self._operand(x), self._rows, self.scales, owners, listed, out)

    @cached_property
    def _rows(self) -> Any:
        return torch.from_numpy(self.panels).mT.contiguous().flatten(0, 1).numpy()

    def _operand(self, matrix: Tensor) -> tuple[Any, Any]:
        rows = np.ascontiguousarray(matrix.numpy())
        return _quantise(rows) if self.integers else (rows, np.ones(len(rows), np.float32))


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _quantise(rows: Any) -> tuple[Any, Any]:
    """Each row as whole vectors of pairs of 16-bit integers, and the scale that restores it."""
    count, size = rows.shape
    integers, scales = np.zeros((count, size + -size % (2 * LANES)), np.int16), np.empty(count, np.float32)
    for row in range(count):
        square = np.float32(1e-20)
        for column in range(size):
            square += rows[row, column] * rows[row, column]
        scales[row] = np.sqrt(square) / NORM
        inverse = np.float32(1) / scales[row]
        for column in range(size):
            integers[row, column] = np.int32(np.rint(rows[row, column] * inverse))
    return integers.view(np.int32), scales


@njit(cache=True, nogil=True, error_model="numpy")
def _multiply(x: Any, x_scales: Any, panels: Any, scales: Any, bias: Any, out: Any) -> None:
    """Six rows by one panel at a time, which keeps all the sums in registers. The last row fills any gap."""
    last, size = len(x) - 1, x.shape[1]
    block = max(1, CACHED_WEIGHTS // (size * LANES))
    for first in range(0, len(panels), block):
        for a in range(0, len(x), 6):
            b, c, d, e, f = min(a + 1, last), min(a + 2, last), min(a + 3, last), min(a + 4, last), min(a + 5, last)
            for panel in range(first, min(first + block, len(panels))):
                sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = spread(x.dtype.type(0))
                for k in range(size):
                    weights = load(panels, (panel, k, 0))
                    sum_a = sum_a + weights * spread(x[np.uintp(a), k])
                    sum_b = sum_b + weights * spread(x[np.uintp(b), k])
                    sum_c = sum_c + weights * spread(x[np.uintp(c), k])
                    sum_d = sum_d + weights * spread(x[np.uintp(d), k])
                    sum_e = sum_e + weights * spread(x[np.uintp(e), k])
                    sum_f = sum_f + weights * spread(x[np.uintp(f), k])
                column = panel * LANES
                scale, shift = load(scales, (column,)), load(bias, (column,))
                store(out, (a, column), floats(sum_a) * scale * spread(x_scales[np.uintp(a)]) + shift)
                store(out, (b, column), floats(sum_b) * scale * spread(x_scales[np.uintp(b)]) + shift)
                store(out, (c, column), floats(sum_c) * scale * spread(x_scales[np.uintp(c)]) + shift)
                store(out, (d, column), floats(sum_d) * scale * spread(x_scales[np.uintp(d)]) + shift)
                store(out, (e, column), floats(sum_e) * scale * spread(x_scales[np.uintp(e)]) + shift)
                store(out, (f, column), floats(sum_f) * scale * spread(x_scales[np.uintp(f)]) + shift)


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
