"""The job that trains a member or a language model by maximum likelihood."""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

import numpy as np

from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.files import write_json
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import Member
from tutti.jobs.models.settings import Shape
from tutti.jobs.training import defaults
from tutti.jobs.training.batches import Examples
from tutti.jobs.training.budget import Budget
from tutti.jobs.training.course import Course, new_member, new_shape, trained_size
from tutti.jobs.training.gradients import UNCOMPILED
from tutti.jobs.training.loop import fit
from tutti.jobs.training.ranks import joined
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
    device, pieces = default_device(), None if parent else Vocabulary.load(vocabulary)
    shape_for = partial(new_shape, examples=examples, vocabulary=pieces) if pieces else None

    @lru_cache(1)
    def member_of(shape: Shape | None) -> Member:
        """A budget tries several sizes, and leaves each as it was."""
        member = parent or new_member(settings, examples, cast(Vocabulary, pieces), device, shape)
        if settings.minutes and defaults.given(settings.compile, settings.minutes >= defaults.COMPILE_MINUTES):
            _compile(work, member)
        return member

    def member_for(chosen: LanguageModelSettings) -> Member:
        return member_of(shape_for(chosen) if shape_for else None)

    with joined(work.group, device):
        if settings.minutes:
            settings = Budget(work, settings, examples, member_for, shape_for).settled()
        member, rows = member_for(settings), examples.rows(0, 0)
        sides = examples.source_lengths, examples.target_lengths
        member.note_lengths(*(math.ceil(np.percentile(lengths[rows], 99)) for lengths in sides))
        validation, size = Validation(member, dev_source, dev_references, metric), trained_size(member)
        course = Course.of(settings, member, examples, validation.batch.tokens, continues=bool(parent))
        is_long = defaults.flops(size, course.tokens, course.loss.consistency) > defaults.COMPILE_FLOPS
        if not settings.minutes and defaults.given(settings.compile, is_long):
            _compile(work, member)
        keep = defaults.choose_kept_checkpoints(settings, size, needed_checkpoints)
        is_cheap = course.tokens > 50 * validation.batch.tokens  # Then the further points add 5% to the run at most.
        between = validation.loss if settings.validate_every == "auto" and is_cheap else None
        state = fit(work, member, course.loss, course.batches, course.recipe, validation, keep, between)
    if work.group.rank == 0:
        if sources := examples.pairs.sources:
            member.learn_shortlist(sources, examples.pairs.targets)
        member.save(work.folder)
        summary = {
            **state.scores,
            "updates": state.updates,
            "chosen_update": state.chosen_update,
            "stopped": state.stopped,
            "epochs": state.updates / course.batches.per_epoch,
            "parameters": size,
            **member.describe(),
            **course.describe(),
        }
        write_json(work.folder / SUMMARY, summary)


def _compile(work: Work, member: Member) -> None:
    if reason := member.device.compile(member.network):
        work.note(f"{UNCOMPILED} {reason}")
