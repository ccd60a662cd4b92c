"""What training a member further needs beyond training: an adapter, gentler defaults, and replay of what it knew."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

from tutti.jobs.models.pretrained.tasks import Family
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.data import TOKENS
from tutti.orchestrator.planning.kinds.system import Context, PlannedMember

ADAPTER = Job("adapter", "tutti.jobs.models.pretrained.folders:add_adapter")
FOREIGN_TOKENS = Job("pretrained-tokens", "tutti.jobs.models.pretrained.adoption:encode")
REPLAY = Job("replay", "tutti.jobs.data.replay:replay")

RATES: dict[Family, tuple[float, float]] = {
    "t5": (5e-4, 2e-3),
    "marian": (5e-5, 5e-4),
    "m2m_100": (5e-5, 3e-4),
    "mbart": (3e-5, 3e-4),
    "llm": (2e-5, 2e-4),
}
"""AdamW's, for all the weights and for an adapter. T5's weights are far larger than the others'."""
MRT_SHARE = 0.1
"""Of those rates."""
EXPORT_RATE = 3e-4
"""For a member that was trained elsewhere, whose corpora cannot be replayed."""
EPOCHS = 3.0
REPLAYED = 3.0


def with_adapter(context: Context, parent: PlannedMember, rank: int | None) -> PlannedMember:
    """A member that has an adapter goes on training that one."""
    if rank is None or (parent.foreign and parent.foreign.lora == rank):
        return parent
    if parent.foreign is None:
        raise context.refusal("lora", "LoRA is for a member that began as a pretrained model. Leave this out.")
    if parent.foreign.lora:
        raise context.refusal("lora", f"It continues an adapter of rank {parent.foreign.lora}. Leave this out.")
    folder = context.add(ADAPTER, member=parent.folder, rank=rank)
    adapted = replace(parent, folder=folder, foreign=replace(parent.foreign, lora=rank))
    note_size(context, adapted)
    return adapted


def note_size(context: Context, member: PlannedMember) -> None:
    """So that the steps that load it are given the memory."""
    step = context.graph.steps[member.folder.name]
    step.gigabytes, step.is_adapted = member.gigabytes, bool(member.foreign and member.foreign.lora)


def with_defaults[S: LanguageModelSettings | MrtSettings](settings: S, parent: PlannedMember) -> S:
    """Those for training from scratch would undo what a model has learnt elsewhere."""
    foreign, is_mrt = parent.foreign, isinstance(settings, MrtSettings)
    if not foreign and (parent.learnt or is_mrt):
        return settings
    rate = RATES[foreign.family][bool(foreign.lora)] if foreign else EXPORT_RATE
    defaults: dict[str, Any] = {"optimizer": "adam", "learning_rate": rate * (MRT_SHARE if is_mrt else 1)}
    if isinstance(settings, LanguageModelSettings) and not (settings.updates or settings.minutes):
        defaults["epochs"] = EPOCHS
    if not is_mrt and foreign and foreign.family in ("t5", "llm"):
        defaults["label_smoothing"] = 0.0  # As in their own training.
    given = {name for name in settings.model_fields_set if getattr(settings, name) != "auto"}
    return cast(S, settings.model_copy(update={name: value for name, value in defaults.items() if name not in given}))


def tokens(context: Context, member: PlannedMember, corpora: Sequence[str]) -> Path:
    """The corpora as the member reads them."""
    monolingual, job = not isinstance(member.settings, TrainSettings), FOREIGN_TOKENS if member.foreign else TOKENS
    return context.data.tokens(corpora, member.vocabulary, monolingual, member.dev, job)


def replayed_tokens(
    context: Context, member: PlannedMember, corpora: Sequence[str], ratio: float | Literal["auto"]
) -> Path:
    """With a sample of the other corpora that the member has learnt from."""
    own, others = tokens(context, member, corpora), [name for name in member.learnt if name not in corpora]
    if ratio == "auto":
        ratio = REPLAYED if others and {"train", *member.learnt}.isdisjoint(corpora) else 0
    if ratio and not others:
        raise context.refusal("replay", "Its parent learnt from no other corpus of this file. List one in `corpora`.")
    if not ratio:
        return own
    return context.add(REPLAY, tokens=own, earlier=tokens(context, replace(member, dev="dev"), others), ratio=ratio)
