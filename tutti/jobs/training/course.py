"""A new member, and its course of training with nothing left to `auto`."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch

from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.errors import JobError
from tutti.jobs.models.device import Device
from tutti.jobs.models.member import Member
from tutti.jobs.models.native.member import NativeMember, build_network
from tutti.jobs.models.settings import Card, Shape
from tutti.jobs.training import defaults
from tutti.jobs.training.batches import Batches, Examples
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.training.settings import NEEDS_JOINT, LanguageModelSettings, TrainSettings


def new_shape(settings: LanguageModelSettings, examples: Examples, vocabulary: Vocabulary) -> Shape:
    source, target = vocabulary.sides(examples.direction)
    return defaults.choose_shape(settings, examples.tokens, None if vocabulary.joint else source.size, target.size)


def new_member(
    settings: LanguageModelSettings,
    examples: Examples,
    vocabulary: Vocabulary,
    device: Device,
    shape: Shape | None = None,
) -> Member:
    shape = shape or new_shape(settings, examples, vocabulary)
    torch.manual_seed(settings.seed)
    network = build_network(shape)
    network.initialise(settings.init)
    card = Card(shape=shape, direction=examples.direction or "left-to-right", source_length=0, target_length=0)
    return NativeMember(network, card, vocabulary, device)


def trained_size(member: Member) -> int:
    """The number of parameters that are trained."""
    return sum(weight.numel() for weight in member.parameters())


@dataclass
class Course:
    batches: Batches
    recipe: Recipe
    loss: Likelihood
    dropout: float
    both_directions: bool

    @classmethod
    def of(
        cls, settings: LanguageModelSettings, member: Member, examples: Examples, dev_tokens: int, continues: bool
    ) -> Self:
        """It also readies the member."""
        size, tokens = trained_size(member), examples.tokens
        epochs = defaults.choose_epochs(settings, tokens, continues)
        batch_tokens = defaults.choose_batch_tokens(settings, epochs * tokens)
        batches = Batches(
            examples, member, tokens=batch_tokens, seed=settings.seed, subword_sampling=settings.subword_sampling
        )
        updates = defaults.choose_updates(settings, epochs, batches.per_epoch)
        epochs = updates / batches.per_epoch
        consistency = defaults.choose_consistency(settings, epochs, tokens, size, continues)
        wanted = defaults.choose_both_directions(settings, epochs, tokens, size, continues)
        if both := member.learn_both_directions(wanted):
            batches.turned_share = partial(defaults.turned_share, updates=updates)
        elif isinstance(settings, TrainSettings) and settings.both_directions is True:
            raise JobError(NEEDS_JOINT)
        dropout = defaults.choose_dropout(settings, epochs, updates, tokens, size)
        member.set_dropout(dropout)
        recipe = defaults.choose_recipe(
            settings,
            member.width,
            updates=updates,
            batch_tokens=batch_tokens,
            dev_tokens=dev_tokens,
            part_tokens=member.device.pass_tokens * member.device.threads // defaults.passes(consistency),
            weight_decay=defaults.choose_weight_decay(settings, epochs, updates, tokens, size, continues),
            continues=continues,
        )
        return cls(batches, recipe, Likelihood(member, settings.label_smoothing, consistency), dropout, both)

    @property
    def tokens(self) -> float:
        """The target tokens of the whole run."""
        return self.recipe.updates * self.batches.examples.tokens / self.batches.per_epoch

    def describe(self) -> dict[str, Any]:
        return {
            "batch_tokens": self.batches.examples.tokens // self.batches.per_epoch,
            "dropout": self.dropout,
            "consistency": self.loss.consistency,
            "both_directions": self.both_directions,
            "recipe": self.recipe.model_dump(),
        }
