"""Checks on dev, which choose the result and end a run whose output has collapsed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tutti.jobs.files import read_json, write_json
from tutti.jobs.metrics.scoring import score_systems
from tutti.jobs.metrics.table import lower_is_better, metric_key
from tutti.jobs.mrt.losses import SentenceLoss
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.plugins import Plugin
from tutti.jobs.training.loop import StopTraining
from tutti.jobs.training.validation import Validation

CRITERION = "dev_task_loss"
"""The loss on all of dev: the corpus metric, negated if higher is better, or the mean of the user's function."""

LENGTH_FACTOR = 1.5
"""Output that is this many times longer or shorter than both the reference and the start's has collapsed."""
LEAST_BLEU = 5.0
"""Below this, a score that halves is noise, and samples are too poor to learn from."""
ADVICE = "Lower learning_rate, raise token_loss_weight, or start from a better trained member."


@dataclass
class DevCheck:
    validation: Validation
    settings: MrtSettings
    delta: SentenceLoss
    start_path: Path
    """Keeps the scores of the first check, which is of the starting weights, through a crash."""

    def __call__(self) -> dict[str, float]:
        scores = self._scores(self.validation.translate())
        if not self.start_path.exists():
            write_json(self.start_path, scores)
        if reason := collapse(scores, self.start):
            raise StopTraining(f"The output collapsed: {reason}. {ADVICE}")
        return scores

    @property
    def start(self) -> dict[str, float]:
        return dict(read_json(self.start_path))

    def _scores(self, texts: list[str]) -> dict[str, float]:
        loss, dev = self.settings.loss, self.validation
        names = ["bleu"] if isinstance(loss, Plugin) or loss == "bleu" else ["bleu", loss]
        summary = score_systems([texts], dev.references, dev.scoring, names, dev.sources)[0].summary()
        if isinstance(loss, Plugin):
            criterion = self.delta(texts, np.arange(len(texts)), dev.sources, dev.references).mean()
        else:
            criterion = summary[loss] if lower_is_better(loss) else -summary[loss]
        return {f"dev_{metric_key(name)}": float(summary[name]) for name in [*names, "length_ratio"]} | {
            CRITERION: float(criterion)
        }


def collapse(scores: dict[str, float], start: dict[str, float]) -> str | None:
    """What has gone wrong since the start, if anything."""
    ratio, first = scores["dev_length_ratio"], start["dev_length_ratio"]
    if not min(first, 1) / LENGTH_FACTOR <= ratio <= max(first, 1) * LENGTH_FACTOR:
        return f"its length on dev went from {first:.2f} to {ratio:.2f} times the reference's"
    if start["dev_bleu"] >= LEAST_BLEU and scores["dev_bleu"] < start["dev_bleu"] / 2:
        return f"BLEU on dev fell from {start['dev_bleu']:.1f} to {scores['dev_bleu']:.1f}"
    return None
