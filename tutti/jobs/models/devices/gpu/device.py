"""A GPU as a `Device`."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tutti.jobs.models.device import Device, swap_layers
from tutti.jobs.models.devices.cross_entropy import fused_cross_entropy, is_plain_linear
from tutti.jobs.models.devices.gpu.flash import FlashAttention
from tutti.jobs.models.devices.gpu.graphs import RECORDER
from tutti.jobs.models.devices.gpu.linear import FrozenLinear, Multiplier, WideLinears
from tutti.jobs.models.native.attention import Attention
from tutti.jobs.models.native.transformer import Transformer

CONTEXT_BYTES = 1 << 30
"""Allowed for what a process holds on the card outside torch's allocator."""


class Gpu(Device):
    place, backend = torch.device("cuda"), "cpu:gloo,cuda:nccl"

    def __init__(self, share: float = 1) -> None:
        """`share` is the fraction of the card's memory that this process may take."""
        self.card, self.recorder = self._properties(), RECORDER
        self.memory = int(self.card.total_memory * min(share, 1))
        if share < 1:  # So the one that outgrows its share runs out of memory, and recovers, and not its neighbour.
            self._limit(max(self.memory - CONTEXT_BYTES, self.memory // 2) / self.card.total_memory)
        self.pass_tokens = self.candidate_tokens = min(1 << 16, self.memory >> 20)
        self.stacked_weights = self.logits_at_once = min(1 << 28, self.memory >> 7)
        ampere = self.card.major >= 8
        self.rough_dtype = torch.bfloat16 if ampere else torch.float16
        self.has_flash = ampere and torch.backends.cuda.is_flash_attention_available()

    def _properties(self) -> Any:
        return torch.cuda.get_device_properties(self.place)

    def _limit(self, fraction: float) -> None:
        torch.cuda.set_per_process_memory_fraction(fraction)

    @property
    def has_triton(self) -> bool:
        return self.card.major >= 7 and _triton_works(self.place)

    def describe(self) -> dict[str, Any]:
        return {
            "device": self.card.name,
            "memory_bytes": self.memory,
            "precision": "float16 with loss scaling" if self.rough_dtype == torch.float16 else "bfloat16",
            "attention": f"{'FlashAttention' if self.has_flash else 'padded'}, and in search "
            + ("Triton kernels" if self.has_triton else "padded"),
        }

    def search_tokens(self, cache_width: int) -> int:
        return max(1, min(1 << 19, self.memory // 32 // cache_width))

    def upload(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).pin_memory().to(self.place, non_blocking=True)

    def adopt(self, network: nn.Module) -> None:
        swap_layers(network.to(self.place), {Attention: FlashAttention} if self.has_flash else {})

    def compile(self, network: nn.Module) -> str | None:
        if not (self.has_flash and self.has_triton):  # On older cards Triton does not use the tensor cores.
            return "That needs Triton, a C compiler and a card of the Ampere generation or later."
        from tutti.jobs.models.devices.gpu.compiled import compile_layers

        compile_layers(network)
        return None

    def stop_compiling(self, network: nn.Module, error: Exception) -> bool:
        if not type(error).__module__.startswith(("torch._dynamo", "torch._inductor", "triton")):
            return False
        from tutti.jobs.models.devices.gpu.compiled import restore_layers

        return restore_layers(network)

    def freeze(self, network: nn.Module, output: nn.Module, fast: bool, half: bool) -> tuple[nn.Module, nn.Module]:
        network, output = super().freeze(network, output, fast, half)
        if type(network) is Transformer and self.has_triton:
            from tutti.jobs.models.devices.gpu.fused_step import fuse_decoder

            fuse_decoder(network, self.recorder)
        return network, output

    def _frozen_linear(self, layer: nn.Linear, fast: bool, half: bool, gives_logits: bool) -> nn.Module:
        return FrozenLinear(layer, self.rough_dtype if half else torch.float32, gives_logits)

    def seed(self, seed: int) -> None:
        torch.get_device_module(self.place).manual_seed(seed)

    def training(self, mixed_precision: bool, rng: np.random.Generator) -> AbstractContextManager[object]:
        return torch.autocast(self.place.type, self.rough_dtype, enabled=mixed_precision)

    @contextmanager
    def inference(self, half: bool) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast(self.place.type, self.rough_dtype, enabled=half):
            yield

    def logits(self, states: Tensor, output: nn.Module) -> Tensor:
        with nullcontext() if self._operands == torch.float32 else WideLinears(self._operands):
            return super().logits(states, output)

    def cross_entropy(
        self, states: Tensor, output: nn.Module, labels: Tensor, smoothing: float, consistency: float = 0
    ) -> tuple[Tensor, Tensor]:
        if not is_plain_linear(output):
            return super().cross_entropy(states, output, labels, smoothing, consistency)
        times, rows = partial(Multiplier, dtype=self._operands), max(1, self.logits_at_once // len(output.weight))
        return fused_cross_entropy(states.float(), output.weight, labels, smoothing, consistency, times, rows)

    @property
    def _operands(self) -> torch.dtype:
        """What this thread's forward pass multiplies."""
        return self.rough_dtype if torch.is_autocast_enabled(self.place.type) else torch.float32


@cache
def _triton_works(place: torch.device) -> bool:
    """Besides the package it needs a C compiler, Python's headers and a cache that it can write."""
    x = torch.ones(1, 16, device=place)
    try:
        from tutti.jobs.models.devices.gpu import search_kernels

        search_kernels.normalise(x, x, x, 1.0, x)
    except Exception as error:
        warnings.warn(f"Triton cannot compile here, so the GPU runs slower code: {error}", stacklevel=1)
        return False
    return True
