"""The job that trains a member or a language model by maximum likelihood."""

import math
from pathlib import Path

import numpy as np
import torch

from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.files import write_json
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.models.native.member import NativeMember, build_network
from tutti.jobs.models.settings import Card
from tutti.jobs.training import defaults
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.gradients import UNCOMPILED
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.loop import fit
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.jobs.training.validation import Validation
from tutti.jobs.work import SUMMARY, Work


def train(
    work: Work,
    *,
    settings: LanguageModelSettings,
    tokens: Path,
    vocabulary: Path,
    dev_source: Path | None,
    dev_references: tuple[Path, ...],
    metric: MetricSettings,
    start: Path | None = None,
    needed_checkpoints: int = 0,
) -> None:
    """Leaves a member's folder. `start` is a member whose shape, direction and weights are taken over.

    With `keep_checkpoints: auto`, the latest `needed_checkpoints` are kept whatever their size.
    """
    parent = load_member(start) if start else None
    direction = (parent or settings).direction if isinstance(settings, TrainSettings) else None
    examples = Examples(Tokens.load(tokens), direction, settings.max_length)
    examples.note_left_out(work)
    member = parent or new_member(settings, examples, Vocabulary.load(vocabulary), default_device())
    rows = examples.rows(0, 0)
    sides = examples.source_lengths, examples.target_lengths
    member.note_lengths(*(math.ceil(np.percentile(lengths[rows], 99)) for lengths in sides))
    validation, size = Validation(member, dev_source, dev_references, metric), _size(member)
    batches, recipe, dropout = prepare(settings, member, examples, validation.batch.tokens, continues=bool(parent))
    trained_tokens = recipe.updates * examples.tokens / batches.per_epoch
    long = 6 * size * trained_tokens > defaults.COMPILE_FLOPS
    if defaults.given(settings.compile, long) and (reason := member.device.compile(member.network)):
        work.note(f"{UNCOMPILED} {reason}")
    keep = defaults.choose_kept_checkpoints(settings, size, needed_checkpoints)
    is_cheap = trained_tokens > 50 * validation.batch.tokens  # Then the further points add 5% to the run at most.
    between = validation.loss if settings.validate_every == "auto" and is_cheap else None
    state = fit(work, member, Likelihood(member, settings.label_smoothing), batches, recipe, validation, keep, between)
    if work.group.rank == 0:
        if sources := examples.pairs.sources:
            member.learn_shortlist(sources, examples.pairs.targets)
        member.save(work.folder)
        summary = {
            **state.scores,
            "updates": state.updates,
            "chosen_update": state.chosen_update,
            "stopped": state.stopped,
            "epochs": state.updates / batches.per_epoch,
            "parameters": size,
            "batch_tokens": examples.tokens // batches.per_epoch,
            "dropout": dropout,
            **member.describe(),
            "recipe": recipe.model_dump(),
        }
        write_json(work.folder / SUMMARY, summary)


def new_member(settings: LanguageModelSettings, examples: Examples, vocabulary: Vocabulary, device: Device) -> Member:
    sizes = [vocabulary.source.size, vocabulary.target.size]
    source_size, target_size = reversed(sizes) if examples.direction == "target-to-source" else sizes
    shape = defaults.choose_shape(settings, examples.tokens, None if vocabulary.joint else source_size, target_size)
    torch.manual_seed(settings.seed)
    network = build_network(shape)
    network.initialise(settings.init)
    card = Card(shape=shape, direction=examples.direction or "left-to-right", source_length=0, target_length=0)
    return NativeMember(network, card, vocabulary, device)


def prepare(
    settings: LanguageModelSettings, member: Member, examples: Examples, dev_tokens: int, continues: bool
) -> tuple[Batches, Recipe, float]:
    """Settle what was left to `auto`, and ready the member for it. The last value is its dropout."""
    size, tokens = _size(member), examples.tokens
    epochs = defaults.choose_epochs(settings, tokens, continues)
    batch_tokens = defaults.choose_batch_tokens(settings, epochs * tokens)
    batches = Batches(
        examples, member, tokens=batch_tokens, seed=settings.seed, subword_sampling=settings.subword_sampling
    )
    updates = defaults.choose_updates(settings, epochs, batches.per_epoch)
    dropout = defaults.choose_dropout(settings, updates / batches.per_epoch, updates, tokens, size)
    member.set_dropout(dropout)
    recipe = defaults.choose_recipe(
        settings,
        member.width,
        updates=updates,
        batch_tokens=batch_tokens,
        dev_tokens=dev_tokens,
        part_tokens=member.device.pass_tokens * member.device.threads,
        continues=continues,
    )
    return batches, recipe, dropout


def _size(member: Member) -> int:
    """The number of parameters that are trained."""
    return sum(weight.numel() for weight in member.parameters())
