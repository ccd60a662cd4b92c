"""A GPU as a `Device`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cross_entropy import CrossEntropy, is_plain_linear
from tutti.jobs.models.devices.gpu.layers import COMPILED, FlashAttention, FrozenLinear, Multiplier
from tutti.jobs.models.devices.swapping import swap_layers
from tutti.jobs.models.native.attention import Attention


class Gpu(Device):
    place, backend = torch.device("cuda"), "cpu:gloo,cuda:nccl"
    pass_tokens = candidate_tokens = 32768
    stacked_weights = logits_at_once = 1 << 28
    rough_dtype = torch.bfloat16

    def __init__(self) -> None:
        self.has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)

    def search_tokens(self, cache_width: int) -> int:
        return min(1 << 19, int(torch.cuda.get_device_properties(self.place).total_memory) // 32 // cache_width)

    def upload(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).pin_memory().to(self.place, non_blocking=True)

    def adopt(self, network: nn.Module) -> None:
        swap_layers(network.to(self.place), {Attention: FlashAttention})

    def compile(self, network: nn.Module) -> None:
        swap_layers(network, COMPILED)

    def _frozen_linear(self, layer: nn.Linear, fast: bool, half: bool, gives_logits: bool) -> nn.Module:
        return FrozenLinear(layer, torch.bfloat16 if half and self.has_bfloat16 else torch.float32, gives_logits)

    def seed(self, seed: int) -> None:
        torch.cuda.manual_seed(seed)

    def training(self, mixed_precision: bool, rng: np.random.Generator) -> AbstractContextManager[object]:
        return torch.autocast("cuda", torch.bfloat16, enabled=mixed_precision and self.has_bfloat16)

    @contextmanager
    def inference(self, half: bool) -> Iterator[None]:
        with torch.inference_mode(), torch.autocast("cuda", torch.bfloat16, enabled=half and self.has_bfloat16):
            yield

    def cross_entropy(
        self, states: Tensor, output: nn.Module, labels: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        if not is_plain_linear(output):
            return super().cross_entropy(states, output, labels, smoothing)
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cuda") else torch.float32
        how = partial(Multiplier, dtype=dtype), self.logits_at_once // len(output.weight), torch.is_grad_enabled()
        losses: tuple[Tensor, Tensor] = CrossEntropy.apply(states.float(), output.weight, labels, smoothing, *how)
        return losses
