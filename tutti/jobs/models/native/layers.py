"""The small layers that both architectures use."""

from functools import partial

from torch import Tensor, nn

Linear = partial(nn.Linear, bias=False)


class Dropout(nn.Dropout):
    def __init__(self) -> None:
        super().__init__(0.0)

    def forward(self, values: Tensor, residual: Tensor | None = None) -> Tensor:
        """`residual + dropout(values)`."""
        values = super().forward(values) if self.training and self.p else values
        return values if residual is None else residual + values


class EveryStep(nn.Identity):
    """Is given a layer that every step of a recurrence will call, and returns what the steps should call."""
