"""The softmax's normaliser with its gradient. In a small model it is half of the work."""

from typing import Any

import torch
from torch import Tensor

from tutti.jobs.models.devices.cpu.linear import INTEGERS, Multiplier


class LogNormalisers(torch.autograd.Function):
    """[n], the logsumexp of each row of the logits `states @ weight.T`.

    The gradient at a row's logits is its softmax times one number, which can go on the small matrices instead.
    So the logits are exponentiated in place while they are in the cache, and afterwards only multiplied.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, chunks: list[slice]) -> Tensor:
        ctx.terms, peaks, masses = [], states.new_empty(len(states), 1), states.new_empty(len(states), 1)
        means = torch.empty_like(states)
        ctx.integers = INTEGERS.get()
        forth, back = Multiplier(weight.T, ctx.integers), Multiplier(weight, ctx.integers)
        for rows in chunks:
            logits = forth(states[rows])
            ctx.terms.append(logits.sub_(torch.amax(logits, 1, keepdim=True, out=peaks[rows])).exp_())
            torch.sum(ctx.terms[-1], 1, keepdim=True, out=masses[rows])
            back(ctx.terms[-1], means[rows])
        ctx.save_for_backward(states, masses, means)
        return (peaks + masses.log()).squeeze(1)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, Tensor | None, None]:
        states, masses, means = ctx.saved_tensors
        scales = slopes[:, None] / masses
        if not ctx.needs_input_grad[1]:
            return scales * means, None, None
        to_weight = states.new_zeros(ctx.terms[0].shape[1], states.shape[1])
        for terms, scaled in zip(ctx.terms, (scales * states).split(len(ctx.terms[0])), strict=True):
            Multiplier(scaled, ctx.integers)(terms.T, to_weight, add=True)
        return scales * means, to_weight, None
