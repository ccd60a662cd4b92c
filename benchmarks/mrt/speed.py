"""Updates a second, of Tutti's objective and the plain one, from the same weights on the same batches."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from benchmarks import members
from benchmarks.mrt.plain import PlainRisk
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.mrt.finetune import build_risk, choose_recipe
from tutti.jobs.mrt.losses import SentenceLoss
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.gradients import Gradients, TrainingLoss
from tutti.jobs.training.optimizer import Optimizer
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

SENTENCES = {8: 32, 100: 8}
"""In an update, for each number of samples."""


@dataclass
class Timed:
    loss: SentenceLoss
    seconds: float = 0.0

    def __call__(self, *arguments):
        started = time.perf_counter()
        try:
            return self.loss(*arguments)
        finally:
            self.seconds += time.perf_counter() - started


def measure(seconds: float) -> dict[str, float]:
    folder = members.member()
    examples = Examples(Tokens.load(members.corpus("multi30k") / "tokens"), "left-to-right")
    figures = {}
    for samples, sentences in SENTENCES.items():
        member, settings = load_member(folder), MrtSettings(samples=samples, batch_sentences=sentences)
        batches = Batches(examples, member, sentences=sentences)
        risk = build_risk(member, settings, examples, MetricSettings(language="de"))
        risk.delta = metric = Timed(risk.delta)
        # At a rate of zero, both sides sample from one model throughout.
        recipe = choose_recipe(risk, batches.per_epoch, dev_sentences=1000).model_copy(update={"learning_rate": 0.0})
        updates = [updater(member, objective, batches, recipe) for objective in (risk, PlainRisk(member, settings))]
        for update in updates:
            update(0)
        metric.seconds, spent = 0.0, [0.0, 0.0]
        for done in count(1):
            spent = [total + update(done) for total, update in zip(spent, updates, strict=True)]
            if sum(spent) > 2 * seconds:
                break
        ours, plain, share = done / spent[0], done / spent[1], metric.seconds / spent[0]
        print(
            f"{samples} samples of {sentences} sentences: {ours:.2f} updates a second, plain {plain:.2f}. "
            f"The metric takes {share:.1%} of a step.",
            file=sys.stderr,
        )
        figures |= {f"updates_{samples}": ours, f"plain_updates_{samples}": plain}
        figures |= {f"speedup_{samples}": ours / plain, f"metric_share_{samples}": share}
    return figures


def updater(member: Member, objective: TrainingLoss, batches: Batches, recipe: Recipe) -> Callable[[int], float]:
    """A function that makes the update with a given number, and returns its seconds."""
    member.network.train()
    optimizer = Optimizer(member, recipe)

    def update(number: int) -> float:
        started = time.perf_counter()
        with (
            TemporaryDirectory() as folder,
            Gradients(Work(Path(folder)), member, objective, recipe) as gradients,
        ):
            gradients.compute(batches[number], number + 1)
            gradients.clip()
            optimizer.step(gradients.of, recipe.rate(number + 1), gradients.threads)
        if member.device.place.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - started

    return update
