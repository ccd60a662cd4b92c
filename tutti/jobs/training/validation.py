"""A member's loss and BLEU on dev."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from tutti.jobs.data.tokens import Sentences
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TargetName
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.models.member import Member
from tutti.jobs.models.memory import in_halves
from tutti.jobs.training.batches import Batch

GREEDY = DecodeSettings(beam=1)
PART_TOKENS = 4096


class Validation:
    """The files are in the experiment's direction, whatever the member's. A language model has no `source`."""

    def __init__(
        self,
        member: Member,
        source: Path | None,
        references: tuple[Path, ...],
        scoring: MetricSettings,
        decode: DecodeSettings = GREEDY,
    ) -> None:
        self.member, self.scoring, self.decode = member, scoring, decode
        self.sources = read_lines(source) if source else []
        self.references = [read_lines(path) for path in references]
        if member.direction == "target-to-source":
            self.sources, self.references = self.references[0], [self.sources]
            self.scoring = MetricSettings(
                language=member.target.language, lowercase=member.target.lowercase, neural=scoring.neural
            )
        sources = Sentences.of(member.source.encode(self.sources)) if source else None
        self.batch = Batch(sources, Sentences.of(member.target_ids(self.references[0])))

    def __call__(self) -> dict[str, float]:
        """Named as curves."""
        return {"dev_loss": self.loss()} | ({"dev_bleu": self.score("bleu")} if self.sources else {})

    @torch.no_grad()
    def loss(self) -> float:
        """Nats for each token of the first reference."""
        parts = self.batch.within(PART_TOKENS)
        total = sum(loss for part in parts for loss in in_halves(partial(self._loss, part), range(len(part))))
        return float(total) / self.batch.tokens

    def _loss(self, batch: Batch, rows: list[int]) -> Tensor:
        part = batch.take(np.array(rows))
        return self.member.loss(part.sources, part.targets, 0.0)[0]

    def score(self, target: TargetName) -> float:
        measure = TuningMetric(target, self.scoring)
        return measure.score(measure.statistics(self.translate(), self.references, None, self.sources))

    def translate(self) -> list[str]:
        """Weights are judged by what the model itself writes, unmended."""
        return Translator([self.member], self.decode.unaided(self.member.source_length)).translate(self.sources)
