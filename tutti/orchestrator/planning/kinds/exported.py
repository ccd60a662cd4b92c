"""A member that Tutti exported, brought back into a store."""

import os
from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.files import read_json
from tutti.jobs.hub import MODEL, resolve
from tutti.jobs.language import canonical
from tutti.jobs.models.pretrained.settings import Card as PretrainedCard
from tutti.jobs.models.pretrained.tasks import family_of, vocabulary_digest
from tutti.jobs.models.settings import CARD, Card
from tutti.jobs.systems.description import DESCRIPTION, read_export
from tutti.jobs.training.settings import TrainSettings
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.models import StoredModel
from tutti.orchestrator.planning.kinds.system import Context, Foreign, PlannedMember

IMPORT = Job("import", "tutti.jobs.systems.export:import_member")


def is_export(folder: Path) -> bool:
    return folder.is_absolute() and (folder / DESCRIPTION).is_file()


def export_named(context: Context, name: str) -> Path | None:
    """The folder that a name means, unless it means a system of the file."""
    folder = context.folder / os.path.expanduser(name)  # noqa: PTH111  Path.expanduser raises for an unknown user.
    return folder if not context.is_system(name) and (name.startswith((".", "/", "~")) or is_export(folder)) else None


def exported_member(context: Context, export: Path, key: str) -> PlannedMember:
    """`key` is the setting that names the folder."""
    spec = read_export(export)
    if spec.kind == "ctranslate2":
        raise context.refusal(key, f"{export} is converted for CTranslate2. Export the member without --format.")
    if not isinstance(spec, Decoder) or len(spec.members) > 1:
        raise context.refusal(key, f"{export} holds an ensemble or a reranker. Export a single member.")
    original = spec.members[0]
    files = {path.relative_to(original).as_posix(): path for path in sorted(original.rglob("*")) if path.is_file()}
    files.pop(SUMMARY, None)  # It tells of a run that was made elsewhere.
    folder, card = context.add(IMPORT, "import", files=files), read_json(original / CARD)
    if "make" in card:
        known = PretrainedCard.model_validate(card)
        stored = StoredModel(resolve(str(original / MODEL)), original / MODEL)
        languages = known.languages[:: -1 if known.direction == "target-to-source" else 1]
        foreign = Foreign(family_of(stored), vocabulary_digest(stored), known.lora)
        settings = TrainSettings(direction=known.direction)
        member = PlannedMember(folder, folder, settings, ("train",), foreign=foreign, gigabytes=stored.gigabytes)
    else:
        native, sides = Card.model_validate(card), read_json(original / "vocabulary" / "vocabulary.json")
        languages = sides["source"]["language"], sides["target"]["language"]
        settings = TrainSettings(direction=native.direction, architecture=native.shape.architecture)
        member = PlannedMember(folder, folder / "vocabulary", settings, ("train",))
    if list(map(canonical, languages)) != list(map(canonical, context.data.languages)):
        raise context.refusal(key, f"{export} was made for {' to '.join(languages)}, unlike `data.languages`.")
    return member
