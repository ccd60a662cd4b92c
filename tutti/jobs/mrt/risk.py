"""The objective. For a source x with candidates S,

    R = sum over y in S of Q(y) * Δ(y, y*),  where  Q = softmax over S of alpha * log P(y | x).

The gradient of R is proportional to alpha, so R / alpha is what is minimised. The learning rate, the clipping and the
token loss's weight then mean the same at every alpha.

P must be the distribution that S was drawn from, with its temperature and its length limit. Otherwise the probability
that is taken from bad samples flows to tokens that are never drawn, and so never punished, until they win a search.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.decoding.limits import length_limits
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.autograd import with_gradient
from tutti.jobs.models.device import Device
from tutti.jobs.models.member import Member
from tutti.jobs.models.packed import Packed
from tutti.jobs.mrt.losses import SentenceLoss
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Curves

Ids = list[int]

MAX_LENGTH_RATIO = 2.0
"""Tighter than in translation: one sample that loops would otherwise hold up a whole batch."""
NEGLIGIBLE = 1e-8
"""A token that is less probable than this is not sampled, which saves adding up most of the vocabulary."""


def expected_risk(logprobs: Tensor, losses: Floats, sizes: Indices, alpha: float, device: Device) -> Tensor:
    """The sum of R over lists of these sizes, whose candidates lie end to end."""
    lists = Packed(logprobs, sizes, device)
    shares = (alpha * lists.pad(logprobs)).masked_fill(~lists.mask, -torch.inf).softmax(1)
    return (lists.unpad(shares) * device.upload(losses.astype(np.float32))).sum()


@dataclass
class Risk:
    """A `TrainingLoss`."""

    member: Member
    settings: MrtSettings
    delta: SentenceLoss
    pass_tokens: int
    lock: Lock = field(default_factory=Lock)
    """Threads take turns at the loss, which may be the user's own code."""

    def count(self, batch: Batch) -> float:
        return len(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Curves]:
        assert batch.sources is not None
        sources, references = batch.sources.lists(), batch.references
        lists = self.find(sources, batch.number)
        curves: dict[str, Tensor | float] = {
            "distinct_samples": sum(map(len, lists)),
            "length_ratio": sum(
                (sum(map(len, each)) / len(each) + 1) / (len(reference) + 1)
                for each, reference in zip(lists, references, strict=True)
            ),
        }
        if self.settings.include_reference:
            lists = [each if ids in each else [*each, ids] for each, ids in zip(lists, references, strict=True)]
        losses, sizes = self._losses(sources, lists, references), np.array([len(each) for each in lists])
        risk = partial(expected_risk, losses=losses, sizes=sizes, alpha=self.settings.alpha, device=self.member.device)
        curves["risk"] = total = self._evaluate(risk, sources, lists)
        if not self.settings.token_loss_weight:
            return total / self.settings.alpha, curves
        curves["train_loss"] = token_loss = self._token_loss(sources, references)
        return total / self.settings.alpha + self.settings.token_loss_weight * token_loss, curves

    def find(self, sources: list[Ids], number: int) -> list[list[Ids]]:
        """The distinct candidates of each source in batch `number`, whatever other sources are given with it."""
        settings, integers = self.settings, self.member.device.multiplies_integers()
        decode = DecodeSettings(beam=settings.samples, max_length_ratio=MAX_LENGTH_RATIO, bf16=settings.mixed_precision)
        if settings.candidates == "sample":
            sampling = {"search": "sample", "seed": settings.seed << 32 | number, "fast": integers}
            decode = decode.model_copy(update=sampling | {"temperature": settings.temperature, "epsilon": NEGLIGIBLE})
        return Translator([self.member], decode).candidates(sources, settings.samples)

    def _losses(self, sources: list[Ids], lists: list[list[Ids]], references: list[Ids]) -> Floats:
        """[candidates], of the text as it would be evaluated."""
        member, owners = self.member, np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        texts = member.target_texts(list(chain.from_iterable(lists)))
        source_texts = member.source.decode(sources)
        with self.lock:
            return self.delta(texts, owners, source_texts, [member.target_texts(references)])

    def _evaluate(self, objective: Callable[[Tensor], Tensor], sources: list[Ids], lists: list[list[Ids]]) -> Tensor:
        """The loop divides a batch by sentences. Here a sentence that is too large even alone is divided further."""
        limits = length_limits(np.array([*map(len, sources)]), MAX_LENGTH_RATIO)
        temperature = self.settings.temperature if self.settings.candidates == "sample" else 1
        score = partial(self.member.log_probabilities, sources, temperature=temperature, limits=limits)
        if len(lists) > 1 or (most := self.pass_tokens // (max(map(len, lists[0])) + 1)) >= len(lists[0]):
            return objective(score(lists))
        return in_passes(objective, self.member, [partial(score, [part]) for part in batched(lists[0], max(most, 1))])

    def _token_loss(self, sources: list[Ids], references: list[Ids]) -> Tensor:
        """The sum of the references' mean negative log likelihoods."""
        logprobs = self.member.log_probabilities(sources, [[ids] for ids in references])
        return -logprobs.div(self.member.device.upload(np.array([len(ids) + 1 for ids in references]))).sum()


def in_passes(objective: Callable[[Tensor], Tensor], member: Member, parts: Sequence[Callable[[], Tensor]]) -> Tensor:
    """The objective of all the parts' log probabilities, with its gradient, holding one part's activations at a time.

    Q ties the candidates together, so they are first all scored without a graph. That gives the objective's slope in
    each log probability, with which each part can then be differentiated alone.
    """
    with torch.no_grad():
        logprobs = [part().requires_grad_() for part in parts]
    torch.clear_autocast_cache()  # It may hold weights that were cast just now, without a gradient.
    value = objective(torch.cat(logprobs))
    slopes = torch.autograd.grad(value, logprobs)
    # Slopes this small would vanish in float16. A power of two rounds nothing.
    scale = torch.cat(slopes).abs().max().clamp_min(1e-30).log2().ceil().exp2()
    weights = list(member.parameters())
    total = [torch.zeros_like(weight) for weight in weights]
    for part, slope in zip(parts, slopes, strict=True):
        torch._foreach_add_(total, torch.autograd.grad(part(), weights, slope / scale, materialize_grads=True))
    return with_gradient(value.detach(), weights, lambda slope: [each * (slope * scale) for each in total])
