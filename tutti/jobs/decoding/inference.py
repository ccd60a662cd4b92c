"""A network in its fastest form for running without gradients."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from tutti.jobs.decoding.cpu.linear import PanelLinear
from tutti.jobs.decoding.cpu.step import Stepper
from tutti.jobs.models.network import Network
from tutti.jobs.models.products import has_bfloat16


class DeviceLinear(nn.Module):
    """On a GPU: a linear layer that is cast once. Logits keep float32, as bfloat16 would round them by tenths."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, logits: bool) -> None:
        super().__init__()
        self.weight = weight.detach().to(dtype)
        self.bias = None if bias is None else bias.detach().to(dtype)
        self.widen = logits and dtype != torch.float32

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if self.widen:
            return torch.mm(x, self.weight.T, out_dtype=torch.float32)
        return nn.functional.linear(x, self.weight, self.bias)


class Frozen:
    """A network as it is now, without dropout and with its products laid out for its device."""

    def __init__(self, network: Network, fast: bool = False, bf16: bool = True) -> None:
        self.device = network.device
        self.bf16 = bf16 and has_bfloat16(self.device)

        def product(weight: Tensor, bias: Tensor | None, logits: bool = False) -> nn.Module:
            if self.device.type == "cpu":
                return PanelLinear(weight, bias, integers=fast)
            return DeviceLinear(weight, bias, torch.bfloat16 if self.bf16 else torch.float32, logits)

        # What `deepcopy` finds in its memo, it takes from there: the same parameters, and other linear layers.
        memo: dict[int, Any] = {id(parameter): parameter for parameter in network.parameters()}
        memo |= {id(m): product(m.weight, m.bias) for m in network.modules() if isinstance(m, nn.Linear)}
        self.network = deepcopy(network, memo).eval()
        self.output = product(network.output_weight, None, logits=True)
        self.stepper = Stepper.of(self.network)
