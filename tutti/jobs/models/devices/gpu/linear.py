"""Matrix multiplication of 16-bit operands whose result keeps float32. In bfloat16, logits would be off by tenths."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from tutti.jobs.models.autograd import with_gradient


class Multiplier:
    """A `Matmul` of operands in `dtype`."""

    def __init__(self, matrix: Tensor, dtype: torch.dtype) -> None:
        self.matrix = matrix.detach().to(dtype)

    def __call__(self, left: Tensor, out: Tensor, add: bool = False) -> Tensor:
        left = left.to(self.matrix.dtype)
        options: dict[str, Any] = {"out": out} | ({} if left.dtype == out.dtype else {"out_dtype": out.dtype})
        return torch.addmm(out, left, self.matrix, **options) if add else torch.mm(left, self.matrix, **options)


class WideLinears(TorchFunctionMode):
    """Within it linear layers give float32, also those inside an output layer that scales or caps its logits."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (self._linear if function is nn.functional.linear else function)(*args, **kwargs or {})

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Torch has no gradient for a result that is wider than the operands."""
        x, weight = x.to(self.dtype), weight.to(self.dtype)

        def pullback(to_out: Tensor) -> tuple[Tensor, Tensor | None]:
            to_out = to_out.to(x.dtype)
            return to_out @ weight, to_out.T @ x if weight.requires_grad else None

        out = with_gradient(torch.mm(x.detach(), weight.detach().T, out_dtype=torch.float32), (x, weight), pullback)
        return out if bias is None else out + bias


class FrozenLinear(nn.Module):
    """A linear layer that is cast once."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype, gives_logits: bool) -> None:
        super().__init__()
        self.weight = layer.weight.detach().to(dtype)
        self.widens = gives_logits and dtype != torch.float32
        self.bias = None if layer.bias is None else layer.bias.detach().to(torch.float32 if self.widens else dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        if not self.widens:
            return nn.functional.linear(x, self.weight, self.bias)
        logits = torch.mm(x.flatten(0, -2), self.weight.T, out_dtype=torch.float32).view(*x.shape[:-1], -1)
        return logits if self.bias is None else logits.add_(self.bias)
