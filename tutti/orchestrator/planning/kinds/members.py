"""What the kinds that make or take a neural model share."""

from dataclasses import replace
from pathlib import Path

from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.training.defaults import BOTH_DIRECTIONS_EPOCHS
from tutti.jobs.training.settings import TrainSettings
from tutti.orchestrator.planning.graph import Graph, Job
from tutti.orchestrator.planning.kinds import fine_tuning
from tutti.orchestrator.planning.kinds.data import VOCABULARY
from tutti.orchestrator.planning.kinds.exported import IMPORT
from tutti.orchestrator.planning.kinds.system import Context, PlannedMember, Product

CHECKPOINT = Job("checkpoint", "tutti.jobs.training.averaging:checkpoint")


def member_named(context: Context, name: str, key: str) -> PlannedMember:
    """The one neural model that the setting `key` names."""
    systems = context.systems([name], key)
    if len(systems) != 1 or systems[0].product.member is None:
        raise context.refusal(key, f"'{name}' is not one neural model. Name a trained, averaged or pretrained one.")
    return systems[0].product.member


def member_product(context: Context, member: PlannedMember, decode: DecodeSettings) -> Product:
    """Every member can score candidates, and all but a language model can translate."""
    fine_tuning.note_size(context, member)
    product = Product(steps=(member.folder,), feature=ModelScore(member=member.folder), member=member)
    if not isinstance(member.settings, TrainSettings):
        return product
    decoder = Decoder(members=(member.folder,), decode=decode)
    reverse = member.settings.direction == "target-to-source"
    return replace(product, translator=decoder, decode=context.decoding(decoder), reverse=reverse)


def checkpoint_members(context: Context, member: PlannedMember, count: int) -> list[PlannedMember]:
    """A run's last `count` checkpoints, each as a member."""
    check_checkpoints(context, member, count, "checkpoints")
    folders = [
        context.add(CHECKPOINT, f"checkpoint -{back}", checkpoints=back + 1, member=member.folder, back=back)
        for back in range(count)
    ]
    return [replace(member, folder=folder, has_checkpoints=False) for folder in folders]


def check_checkpoints(context: Context, member: PlannedMember, count: int, key: str) -> None:
    if not member.has_checkpoints:
        raise context.refusal("of", "Only a train or neural-lm system has checkpoints. Name the run itself.")
    if count > (most := member.settings.most_checkpoints):
        fix = (
            f"Raise its keep_checkpoints to {count}" if most == member.settings.keep_checkpoints else "Save more often"
        )
        raise context.refusal(
            key, f"This needs {count} checkpoints, and the run keeps {most}. {fix}, or ask for fewer."
        )


def may_be_joint(graph: Graph, vocabulary: Path) -> bool:
    """That of an exported member is not known yet."""
    step = graph.step_of(vocabulary)
    assert step is not None
    return bool(step.arguments["settings"].joint) if step.job == VOCABULARY else step.job == IMPORT


def may_know_the_way_back(graph: Graph, member: Path) -> bool:
    """Under `auto` and a budget, only the run itself can tell."""
    step = graph.step_of(member)
    assert step is not None
    if not isinstance(settings := step.arguments.get("settings"), TrainSettings):
        parent = step.arguments.get("start") or step.arguments.get("member")
        return may_know_the_way_back(graph, parent) if parent else step.job == IMPORT
    if settings.both_directions != "auto":
        return settings.both_directions
    is_long = (
        settings.minutes or settings.updates if settings.epochs == "auto" else settings.epochs >= BOTH_DIRECTIONS_EPOCHS
    )
    return bool(is_long) and not step.arguments["start"] and may_be_joint(graph, step.arguments["vocabulary"])
