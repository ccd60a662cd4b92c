"""The softmax's normaliser with its gradient. In a small model it is half of the work."""

import torch
from torch import Tensor

from tutti.jobs.models.autograd import with_gradient
from tutti.jobs.models.devices.cpu.linear import INTEGERS, Multiplier


def log_normalisers(states: Tensor, weight: Tensor, chunks: list[slice]) -> Tensor:
    """[n], the logsumexp of each row of the logits `states @ weight.T`.

    The gradient at a row's logits is its softmax times one number, which can go on the small matrices instead.
    So the logits are exponentiated in place while they are in the cache, and afterwards only multiplied.
    """
    x, integers, terms = states.detach(), INTEGERS.get(), []
    peaks, masses, means = x.new_empty(len(x), 1), x.new_empty(len(x), 1), torch.empty_like(x)
    forth, back = Multiplier(weight.T, integers), Multiplier(weight, integers)
    for rows in chunks:
        logits = forth(x[rows])
        terms.append(logits.sub_(torch.amax(logits, 1, keepdim=True, out=peaks[rows])).exp_())
        torch.sum(terms[-1], 1, keepdim=True, out=masses[rows])
        back(terms[-1], means[rows])

    def pullback(slopes: Tensor) -> tuple[Tensor, Tensor | None]:
        scales = slopes[:, None] / masses
        to_weight = torch.zeros_like(weight) if weight.requires_grad else None
        for rows, own in zip(chunks, terms, strict=True) if weight.requires_grad else ():
            Multiplier(scales[rows] * x[rows], integers)(own.T, to_weight, add=True)
        return scales * means, to_weight

    return with_gradient((peaks + masses.log()).squeeze(1), (states, weight), pullback)
