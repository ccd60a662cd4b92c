"""The job that trains a member or a language model by maximum likelihood."""

import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.files import write_json
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.member import Member, build_network, default_device
from tutti.jobs.models.settings import Card
from tutti.jobs.training import defaults
from tutti.jobs.training.batches import Batches, Examples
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
    parent = Member.load(start) if start else None
    direction = (parent.card if parent else settings).direction if isinstance(settings, TrainSettings) else None
    examples = Examples(Tokens.load(tokens), direction, settings.max_length)
    examples.note_left_out(work)
    member = _continued(parent, examples) if parent else new_member(settings, examples, Vocabulary.load(vocabulary))
    validation = Validation(member, dev_source, dev_references, metric)
    batches, recipe = prepare(settings, member, examples, validation.batch.tokens, continues=bool(parent))
    keep = defaults.choose_kept_checkpoints(settings, member.network.size, needed_checkpoints)
    outcome = fit(work, member, Likelihood(member.network, settings.label_smoothing), batches, recipe, validation, keep)
    if work.group.rank == 0:
        replace(member, shortlist=examples.shortlist(member)).save(work.folder)
        summary = {
            **outcome.scores,
            "updates": outcome.updates,
            "chosen_update": outcome.chosen_update,
            "stopped": outcome.stopped,
            "epochs": outcome.updates / batches.per_epoch,
            "parameters": member.network.size,
            "batch_tokens": examples.tokens // batches.per_epoch,
            "dropout": member.network.dropout,
            "shape": member.card.shape.model_dump(),
            "recipe": asdict(recipe),
        }
        write_json(work.folder / SUMMARY, summary)


def new_member(settings: LanguageModelSettings, examples: Examples, vocabulary: Vocabulary) -> Member:
    sizes = [vocabulary.source.size, vocabulary.target.size]
    source_size, target_size = reversed(sizes) if examples.direction == "target-to-source" else sizes
    shape = defaults.choose_shape(settings, examples.tokens, None if vocabulary.joint else source_size, target_size)
    torch.manual_seed(settings.seed)
    network = build_network(shape)
    network.initialise(settings.init)
    card = Card(shape=shape, direction=examples.direction or "left-to-right", **_usual_lengths(examples))
    return Member(network.to(default_device()), card, vocabulary)


def prepare(
    settings: LanguageModelSettings, member: Member, examples: Examples, dev_tokens: int, continues: bool
) -> tuple[Batches, Recipe]:
    """Settle what was left to `auto`, and ready the network for it."""
    network, tokens = member.network, examples.tokens
    epochs = defaults.choose_epochs(settings, tokens, continues)
    batch_tokens = defaults.choose_batch_tokens(settings, epochs * tokens)
    batches = Batches(
        examples, member, tokens=batch_tokens, seed=settings.seed, subword_sampling=settings.subword_sampling
    )
    updates = defaults.choose_updates(settings, epochs, batches.per_epoch)
    network.dropout = defaults.choose_dropout(settings, updates / batches.per_epoch, updates, tokens, network.size)
    on_gpu = network.device.type == "cuda"
    if on_gpu and defaults.given(settings.compile, 6 * network.size * updates * batch_tokens > defaults.COMPILE_FLOPS):
        network.compile_layers()
    part_tokens = defaults.GPU_PART_TOKENS if on_gpu else defaults.CPU_PART_TOKENS * torch.get_num_threads()
    recipe = defaults.choose_recipe(
        settings,
        member.card.shape,
        updates=updates,
        batch_tokens=batch_tokens,
        dev_tokens=dev_tokens,
        part_tokens=part_tokens,
        continues=continues,
    )
    return batches, recipe


def _continued(parent: Member, examples: Examples) -> Member:
    lengths = {name: max(length, getattr(parent.card, name)) for name, length in _usual_lengths(examples).items()}
    return replace(parent, card=parent.card.model_copy(update=lengths))


def _usual_lengths(examples: Examples) -> dict[str, int]:
    rows = examples.rows(0, 0)
    sides = {"source_length": examples.source_lengths, "target_length": examples.target_lengths}
    return {name: math.ceil(np.percentile(lengths[rows], 99)) for name, lengths in sides.items()}
