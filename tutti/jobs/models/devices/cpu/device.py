"""The CPU as a `Device`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.arrays import Indices
from tutti.jobs.kernels.simd import LANES
from tutti.jobs.models.device import Device, swap_layers
from tutti.jobs.models.devices.cpu import attention, elementwise, linear, recurrence
from tutti.jobs.models.devices.cpu.fused_step import fuse_decoder
from tutti.jobs.models.devices.cpu.normaliser import log_normalisers
from tutti.jobs.models.devices.cpu.panels import PanelLinear
from tutti.jobs.models.devices.cross_entropy import fused_cross_entropy, is_plain_linear
from tutti.jobs.models.native.attention import AdditiveAttention, Attention, BiasedAttention
from tutti.jobs.models.native.layers import Dropout, EveryStep, Rotary

FASTER: dict[type[nn.Module], type[nn.Module]] = {
    nn.Linear: linear.IntegerLinear,
    nn.ReLU: elementwise.SignReLU,
    nn.Dropout: elementwise.HashedDropout,
    Dropout: elementwise.HashedDropout,
    Rotary: elementwise.KernelRotary,
    Attention: attention.KernelAttention,
    BiasedAttention: attention.KernelBiasedAttention,
    AdditiveAttention: recurrence.KernelAdditiveAttention,
    EveryStep: recurrence.LaidOutOnce,
}
LOSS_ROWS = 256
"""As many rows of logits as stay in the cache."""


class Cpu(Device):
    """Its threads gain more by each taking a task than by sharing each small operation."""

    @property
    def threads(self) -> int:  # type: ignore[override]
        return torch.get_num_threads()

    def describe(self) -> dict[str, Any]:
        precision = "float32, and 16-bit integers" if linear.has_fast_integers() else "float32"
        return {"device": "CPU", "threads": self.threads, "precision": precision, "attention": "SIMD kernels"}

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        """Fresh small pages are slow to touch. NumPy asks for huge ones, but does not align its arrays to a vector."""
        numbers = torch.from_numpy(np.empty(math.prod(shape) + LANES, np.float32))
        return numbers.narrow(0, -numbers.data_ptr() // 4 % LANES, math.prod(shape)).view(shape).to(dtype)

    def adopt(self, network: nn.Module) -> None:
        swap_layers(network.to(self.place, torch.float32), FASTER)

    def freeze(self, network: nn.Module, output: nn.Module, fast: bool, half: bool) -> tuple[nn.Module, nn.Module]:
        network, output = super().freeze(network, output, fast, half)
        fuse_decoder(network)
        return network, output

    def _frozen_linear(self, layer: nn.Linear, fast: bool, half: bool, gives_logits: bool) -> nn.Module:
        return PanelLinear(layer.weight, layer.bias, integers=fast)

    @contextmanager
    def training(self, mixed_precision: bool, rng: np.random.Generator) -> Iterator[None]:
        tokens = linear.INTEGERS.set(mixed_precision and linear.gains_by_integers()), elementwise.GENERATOR.set(rng)
        try:
            yield
        finally:
            linear.INTEGERS.reset(tokens[0])
            elementwise.GENERATOR.reset(tokens[1])

    def multiplies_integers(self) -> bool:
        return linear.INTEGERS.get()

    def multiply_stacks(
        self, left: Tensor, right: Tensor, start: Tensor | None, beta: float, alpha: float, mixed_precision: bool
    ) -> Tensor:
        if mixed_precision and linear.gains_by_integers():
            return linear.multiply_stacks(left, right, start, beta, alpha)
        return super().multiply_stacks(left, right, start, beta, alpha, mixed_precision)

    def cross_entropy(
        self, states: Tensor, output: nn.Module, labels: Tensor, smoothing: float, consistency: float = 0
    ) -> tuple[Tensor, Tensor]:
        if not is_plain_linear(output):
            return super().cross_entropy(states, output, labels, smoothing, consistency)
        times = partial(linear.Multiplier, integers=self.multiplies_integers())
        return fused_cross_entropy(states, output.weight, labels, smoothing, consistency, times, LOSS_ROWS)

    def log_probabilities(
        self, states: Tensor, output: nn.Module, size: int, rows: Indices, tokens: Indices, temperature: float
    ) -> Tensor:
        if not is_plain_linear(output):
            return super().log_probabilities(states, output, size, rows, tokens, temperature)
        states, weight, places = states / temperature, output.weight, self.upload(rows)
        if not states.requires_grad:
            return super().log_probabilities(states, output, size, rows, tokens, 1)
        logits = (states.index_select(0, places) * weight.index_select(0, self.upload(tokens))).sum(1)
        return logits - log_normalisers(states, weight, self.chunks(len(states), size)).index_select(0, places)
