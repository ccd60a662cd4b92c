"""`kind: ensemble`: members that choose each token together."""

from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from tutti.jobs.decoding.settings import DecodeSettings, EnsembleSettings
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.metrics.table import TargetName
from tutti.jobs.settings import OneOrMore
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.members import checkpoint_members
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, PlannedMember, PlannedSystem, Product

SELECT_MEMBERS = Job("select-members", "tutti.jobs.decoding.selection:select_members", neural=True)


class EnsembleEntry(EnsembleSettings, Entry):
    """Members of any architecture that choose each token together."""

    of: OneOrMore[str] = Field(min_length=1)
    """Trained, averaged or fine-tuned members with one target vocabulary and direction. A grid stands for all of its
    own."""
    checkpoints: PositiveInt | None = None
    """Take this many of the last checkpoints of each, in place of its final weights."""
    by: TargetName = "bleu"
    """What `members: auto` compares on dev."""
    dev: str | None = None
    """For `members: auto`: the name in `data.dev_sets` of the set that chooses. By default `data.dev`."""
    decode: DecodeSettings = DecodeSettings()
    """Its search."""


def plan_ensemble(context: Context, entry: EnsembleEntry) -> Product:
    if entry.weights is not None and len(entry.weights) != len(entry.of):
        message = f"There are {len(entry.weights)} weights for {len(entry.of)} names in 'of'. Give one for each name."
        raise context.refusal("weights", f"{message} The members of a grid all get its weight.")
    groups = [context.systems([name], "of") for name in entry.of]
    first = groups[0][0]
    members, weights, names = [], [], []
    for group, weight in zip(groups, entry.weights or [1.0] * len(groups), strict=True):
        for system in group:
            member = _member_like(context, system, first)
            taken = checkpoint_members(context, member, entry.checkpoints) if entry.checkpoints else [member]
            members += [each.folder for each in taken]
            weights += [weight] * len(taken)
            names += [system.name + (f"[{index}]" if len(taken) > 1 else "") for index in range(len(taken))]
    decoder = Decoder(
        members=tuple(members),
        weights=tuple(weights) if len(set(weights)) > 1 else None,
        combine=entry.combine,
        decode=entry.decode,
    )
    steps: tuple[Path, ...] = ()
    if entry.members == "auto":
        if first.product.reverse:
            raise context.refusal("members", "Dev cannot choose among target-to-source members. Name those you want.")
        dev = context.data.sets[entry.dev or "dev"]
        arguments: dict[str, Any] = {
            "dev_source": dev.source,
            "dev_references": dev.references,
            "metric": context.metric_for(entry.by),
        }
        if entry.by != "bleu":
            arguments["by"] = entry.by
        steps = (context.add(SELECT_MEMBERS, "select", cost=5.0 * len(members) ** 2, system=decoder, **arguments),)
        decoder = decoder.model_copy(update={"selection": steps[0] / SUMMARY})
    return Product(steps, context.decoding(decoder), decoder, member_names=tuple(names), reverse=first.product.reverse)


def _member_like(context: Context, system: PlannedSystem, first: PlannedSystem) -> PlannedMember:
    """The system's member, unless it cannot choose tokens together with the first."""
    member = system.product.member
    if member is None or system.product.translator is None:
        message = f"'{system.name}' is of kind {system.kind}. An ensemble takes train, pretrained, average and mrt."
        raise context.refusal("of", message)
    assert first.product.member is not None
    direction, wanted = member.settings.direction, first.product.member.settings.direction
    if direction != wanted:
        message = (
            f"'{system.name}' is {direction} and '{first.name}' is {wanted}, so they cannot choose tokens together."
        )
        raise context.refusal("of", f"{message} Make one of them a feature of a reranker.")
    if _written_vocabulary(context, member) != _written_vocabulary(context, first.product.member):
        raise context.refusal(
            "of",
            f"'{system.name}' and '{first.name}' have different vocabularies for their output, so they cannot choose "
            "tokens together. Give them the same one, or pool their candidates in a reranker.",
        )
    return member


def _written_vocabulary(context: Context, member: PlannedMember) -> dict[str, Any]:
    """All that decides the ids that a member writes. Unless the sides are joint, the other has no part in it."""
    step = context.graph.step_of(member.vocabulary)
    assert step is not None
    if member.foreign:
        return {"tokens": member.foreign.vocabulary}
    if "settings" not in step.arguments:  # It came from an export.
        return {name: digest for name, digest in step.identity["files"].items() if name.startswith("vocabulary/")}
    settings = step.arguments["settings"]
    side = "source" if member.settings.direction == "target-to-source" else "target"
    if not settings.joint:
        settings = settings.model_copy(update={"lowercase": settings.lowercase in (True, side)})
    return step.arguments | {"settings": settings.model_dump()}


ENSEMBLE_KIND = Kind(EnsembleEntry, plan_ensemble)
