"""The objective. For a source x with candidates S,

    R = sum over y in S of Q(y) * Δ(y, y*),  where  Q = softmax over S of alpha * log P(y | x).

The gradient of R is proportional to alpha, so R / alpha is what is minimised. The learning rate, the clipping and the
token loss's weight then mean the same at every alpha.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from threading import Lock

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.arrays import Floats, Indices, offsets_of
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.scoring import log_probabilities
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.lines import batched
from tutti.jobs.models.member import Member
from tutti.jobs.models.network import Network
from tutti.jobs.models.packed import upload
from tutti.jobs.models.products import in_integers
from tutti.jobs.mrt.losses import Loss
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Curves

Ids = list[int]

MAX_LENGTH_RATIO = 2.0
"""Tighter than in translation: one sample that loops would otherwise hold up a whole batch."""


def expected_risk(logprobs: Tensor, losses: Tensor, alpha: float) -> Tensor:
    """[sentences], from tables [sentences, candidates]. An empty place has a log probability of -inf."""
    return ((alpha * logprobs).softmax(1) * losses).sum(1)


@dataclass
class Lists:
    """For each sentence, the distinct sequences that the network must score."""

    sources: list[Ids]
    sequences: list[list[Ids]]
    """First the candidates, S. Then the reference, if only the token loss needs it."""
    sizes: Indices
    """[sentences], of S."""

    @cached_property
    def starts(self) -> Indices:
        return offsets_of(list(map(len, self.sequences)))[:-1]

    @cached_property
    def filled(self) -> np.ndarray:
        """[sentences, largest S], true where the tables of `expected_risk` hold a candidate."""
        return np.arange(self.sizes.max()) < self.sizes[:, None]

    @cached_property
    def candidates(self) -> list[Ids]:
        return list(chain.from_iterable(each[:size] for each, size in zip(self.sequences, self.sizes, strict=True)))

    @cached_property
    def owners(self) -> Indices:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def table(self, logprobs: Tensor) -> Tensor:
        """From one value for each sequence to [sentences, largest S]."""
        places = np.where(self.filled, self.starts[:, None] + np.arange(self.sizes.max()), len(logprobs))
        return torch.nn.functional.pad(logprobs, (0, 1), value=-torch.inf)[upload(places, logprobs.device)]


@dataclass
class Risk:
    """An `Objective` for the training loop."""

    member: Member
    settings: MrtSettings
    delta: Loss
    pass_tokens: int
    lock: Lock = field(default_factory=Lock)
    """Threads take turns at the loss, which may be the user's own code."""

    def count(self, batch: Batch) -> float:
        return len(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, Curves]:
        assert batch.sources is not None
        sources, references = [[*batch.sources[row].tolist(), EOS] for row in range(len(batch))], batch.references
        found = self.find(sources, batch.number)
        lists = self._lists(sources, found, references)
        losses = self._losses(lists, references)
        curves: dict[str, Tensor | float] = {
            "distinct_samples": sum(map(len, found)),
            "length_ratio": sum(
                (sum(map(len, each)) / len(each) + 1) / (len(reference) + 1)
                for each, reference in zip(found, references, strict=True)
            ),
        }

        def objective(logprobs: Tensor) -> Tensor:
            table = upload(losses, logprobs.device).to(logprobs.dtype)
            curves["risk"] = risk = expected_risk(lists.table(logprobs), table, self.settings.alpha).sum()
            if not self.settings.token_loss_weight:
                return risk / self.settings.alpha
            curves["train_loss"] = token_loss = _token_loss(logprobs, lists, references)
            return risk / self.settings.alpha + self.settings.token_loss_weight * token_loss

        return self._evaluate(objective, lists), curves

    def find(self, sources: list[Ids], number: int) -> list[list[Ids]]:
        """The distinct candidates of each source in batch `number`, whatever other sources are given with it."""
        settings, weight = self.settings, self.member.network.output_weight
        decode = DecodeSettings(beam=settings.samples, max_length_ratio=MAX_LENGTH_RATIO, bf16=settings.mixed_precision)
        if settings.candidates == "sample":
            sampling = {"search": "sample", "seed": settings.seed << 32 | number, "fast": in_integers(weight)}
            decode = decode.model_copy(update=sampling | settings.model_dump(include={"temperature", "epsilon"}))
        return Translator([self.member], decode).candidates(sources, settings.samples)

    def _lists(self, sources: list[Ids], found: list[list[Ids]], references: list[Ids]) -> Lists:
        sequences = found
        if self.settings.include_reference or self.settings.token_loss_weight:
            sequences = [each if ids in each else [*each, ids] for each, ids in zip(found, references, strict=True)]
        return Lists(sources, sequences, np.array([*map(len, sequences if self.settings.include_reference else found)]))

    def _losses(self, lists: Lists, references: list[Ids]) -> Floats:
        """[sentences, largest S], of the text as it would be evaluated."""
        member, table = self.member, np.zeros(lists.filled.shape)
        sources = member.source.decode([ids[:-1] for ids in lists.sources])
        texts = member.target_texts(lists.candidates)
        with self.lock:
            table[lists.filled] = self.delta(texts, lists.owners, sources, [member.target_texts(references)])
        return table

    def _evaluate(self, objective: Callable[[Tensor], Tensor], lists: Lists) -> Tensor:
        """The loop divides a batch by sentences. Here a sentence that is too large even alone is divided further."""
        network, sequences = self.member.network, lists.sequences[0]
        if len(lists.sources) > 1 or (most := self.pass_tokens // (max(map(len, sequences)) + 1)) >= len(sequences):
            return objective(log_probabilities(network, lists.sources, lists.sequences))
        return in_passes(objective, network, lists.sources[0], list(batched(sequences, max(most, 1))))


def _token_loss(logprobs: Tensor, lists: Lists, references: list[Ids]) -> Tensor:
    """The sum of the references' mean negative log likelihoods."""
    places = lists.starts + [each.index(ids) for each, ids in zip(lists.sequences, references, strict=True)]
    places, lengths = upload(np.stack([places, [len(ids) + 1 for ids in references]]), logprobs.device)
    return -logprobs.index_select(0, places).div(lengths).sum()


def in_passes(
    objective: Callable[[Tensor], Tensor], network: Network, source: Ids, parts: Sequence[Sequence[Ids]]
) -> Tensor:
    """The objective of all the parts' log probabilities, with its gradient, holding one part's activations at a time.

    Q ties the candidates together, so they are first all scored without a graph. That gives the objective's slope in
    each log probability, with which each part can then be differentiated alone.
    """
    with torch.no_grad():
        logprobs = torch.cat([log_probabilities(network, [source], [part]) for part in parts])
    value = objective(logprobs.requires_grad_())
    slopes = torch.autograd.grad(value, logprobs)[0].split([len(part) for part in parts])
    weights = list(network.parameters())
    total = [torch.zeros_like(weight) for weight in weights]
    for part, slope in zip(parts, slopes, strict=True):
        scored = log_probabilities(network, [source], [part])
        torch._foreach_add_(total, torch.autograd.grad(scored, weights, slope, materialize_grads=True))
    terms = [((weight - weight.detach()) * gradient).sum() for weight, gradient in zip(weights, total, strict=True)]
    return value.detach() + torch.stack(terms).sum()
