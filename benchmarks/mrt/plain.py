"""MRT as it is usually written: each sample is a sentence of its own, and sacreBLEU is called for each.

It has Tutti's own layers, packed tokens, key-value cache and training loop, drops finished samples and removes
duplicates. Only the sharing makes a difference to its speed.
"""

from dataclasses import dataclass

import numpy as np
import torch
from sacrebleu import BLEU
from torch import Tensor

from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.limits import length_limits
from tutti.jobs.models.member import Member
from tutti.jobs.models.packed import Packed
from tutti.jobs.mrt.risk import MAX_LENGTH_RATIO
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batch

SENTENCE_BLEU = BLEU(effective_order=True)


@dataclass
class PlainRisk:
    member: Member
    settings: MrtSettings

    def count(self, batch: Batch) -> float:
        return len(batch)

    def loss(self, batch: Batch) -> tuple[Tensor, dict[str, float]]:
        count, member = self.settings.samples, self.member
        sources = [batch.sources[row].tolist() for row in range(len(batch))]
        samples = self._sample([source for source in sources for _ in range(count)])
        lists = [
            [*map(list, dict.fromkeys(map(tuple, samples[at : at + count])))] for at in range(0, len(samples), count)
        ]
        pairs = [(source, ids) for source, each in zip(sources, lists, strict=True) for ids in each]
        logprobs = self._score(*zip(*pairs, strict=True)).split([len(each) for each in lists])
        risk = 0
        for each, scores, reference in zip(lists, logprobs, member.target_texts(batch.references), strict=True):
            losses = [
                -SENTENCE_BLEU.sentence_score(text, [reference]).score / 100 for text in member.target_texts(each)
            ]
            risk += (self.settings.alpha * scores).softmax(0) @ scores.new_tensor(losses)
        return risk / self.settings.alpha, {"distinct_samples": len(pairs)}

    @torch.no_grad()
    def _sample(self, sources: list[list[int]]) -> list[list[int]]:
        member, settings = self.member, self.settings
        owners = parents = torch.arange(len(sources), device=member.device.place)
        limits = owners.new_tensor(length_limits(np.array([*map(len, sources)]), MAX_LENGTH_RATIO))
        tokens, text = None, owners.new_full((len(sources), int(limits.max()) + 1), EOS)
        cache = member.start(sources, 1, text.shape[1])
        for position in range(text.shape[1] - 1):
            logits = member.output(cache.step(tokens, parents, owners))
            probabilities = (logits / settings.temperature).softmax(1, dtype=torch.float32)
            text[owners, position] = tokens = probabilities.multinomial(1).squeeze(1)
            parents = ((tokens != EOS) & (position + 1 < limits[owners])).nonzero().squeeze(1)
            if not len(parents):
                break
            tokens, owners = tokens[parents], owners[parents]
        return [row[: row.index(EOS)] for row in text.tolist()]

    def _score(self, sources: list[list[int]], samples: list[list[int]]) -> Tensor:
        member, targets = self.member, Sentences.of(samples)
        logits = member.output(member.force(Sentences.of(sources), targets) / self.settings.temperature)
        labels = member.device.upload(np.array([token for ids in samples for token in (*ids, EOS)]))
        losses = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return -Packed(labels, targets.lengths + 1, member.device).pad(losses).sum(1)
