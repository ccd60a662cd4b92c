"""The `mrt` job."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tutti.jobs.data.tokens import Tokens
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.files import write_json
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.mrt.dev_check import CRITERION, LEAST_BLEU, DevCheck
from tutti.jobs.mrt.losses import MetricLoss, SentenceLoss, UserLoss
from tutti.jobs.mrt.risk import Risk
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.plugins import Plugin
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.checkpoints import RunState
from tutti.jobs.training.defaults import given
from tutti.jobs.training.loop import fit
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.validation import Validation
from tutti.jobs.work import SUMMARY, Work

UPDATES, EPOCHS = 700, 5
RATES = {"adam": 5e-5, "muon": 2.5e-4}
"""At width 128."""
NIST_SENTENCES = 30_000
"""Of the corpus, from which NIST learns how informative each n-gram is."""


def mrt(
    work: Work,
    *,
    settings: MrtSettings,
    start: Path,
    tokens: Path,
    dev_source: Path,
    dev_references: tuple[Path, ...],
    metric: MetricSettings,
    decode: DecodeSettings,
) -> None:
    """Leaves a member's folder, with the weights that `decode` does best with on dev. They may be those of `start`."""
    member = load_member(start)
    member.set_dropout(settings.dropout)
    examples = Examples(Tokens.load(tokens), member.direction, settings.max_length)
    examples.note_left_out(work)
    batches = Batches(examples, member, sentences=settings.batch_sentences, seed=settings.seed)
    validation = Validation(member, dev_source, dev_references, metric, decode)
    risk = build_risk(member, settings, examples, validation.scoring)
    recipe = choose_recipe(risk, batches.per_epoch, len(validation.sources))
    check = DevCheck(validation, settings, risk.delta, work.scratch / "start.json")
    state = fit(work, member, risk, batches, recipe, check)
    if work.group.rank == 0:
        member.save(work.folder)
        _report(work, state, check.start, recipe)


def build_risk(member: Member, settings: MrtSettings, examples: Examples, scoring: MetricSettings) -> Risk:
    def references() -> Iterator[str]:
        rows = np.random.default_rng(0).permutation(len(examples.target_lengths))[:NIST_SENTENCES]
        yield from member.target_texts(examples.batch(rows).references)

    loss, credit = settings.loss, settings.length_credit
    delta: SentenceLoss = (
        UserLoss(loss) if isinstance(loss, Plugin) else MetricLoss(loss, scoring, references(), credit)
    )
    return Risk(member, settings, delta, given(settings.pass_tokens, member.device.candidate_tokens))


def choose_recipe(risk: Risk, per_epoch: int, dev_sentences: int) -> Recipe:
    settings = risk.settings
    updates = given(settings.updates, min(UPDATES, EPOCHS * per_epoch))
    # Checking a sentence costs about as much as learning from one candidate.
    checks = min(max(updates * settings.batch_sentences * settings.samples // (10 * dev_sentences), 1), 10)
    rate = RATES[settings.optimizer] * math.sqrt(128 / risk.member.width)
    return Recipe.of(
        settings,
        auto={"learning_rate": rate, "warmup": updates // 20, "validate_every": math.ceil(updates / checks)},
        updates=updates,
        checkpoint_every=max(min(updates // 20, 100), 1),
        criterion=CRITERION,
        validate_start=True,
        part_tokens=max(risk.pass_tokens // settings.samples, 1),
    )


def _report(work: Work, state: RunState, start: dict[str, float], recipe: Recipe) -> None:
    if state.chosen_update == 0:
        work.note("MRT did not improve on dev, so the result is the starting model.")
    if start["dev_bleu"] < LEAST_BLEU:
        work.note(f"The starting model has {start['dev_bleu']:.1f} BLEU on dev. MRT needs a well trained one.")
    summary = {
        **state.scores,
        "start": start,
        "updates": state.updates,
        "chosen_update": state.chosen_update,
        "stopped": state.stopped,
        "recipe": recipe.model_dump(),
    }
    write_json(work.folder / SUMMARY, summary)
