"""The kind `pretrained`: a model from the hub or from a folder, as a member."""

from pathlib import Path
from typing import Any

from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.errors import InputError
from tutti.jobs.hub import ModelName
from tutti.jobs.models.pretrained.settings import PretrainedSettings
from tutti.jobs.models.pretrained.tasks import family_of, task_for, vocabulary_digest
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.exported import exported_member, is_export
from tutti.orchestrator.planning.kinds.members import member_product
from tutti.orchestrator.planning.kinds.models import stored_model
from tutti.orchestrator.planning.kinds.system import Context, Entry, Foreign, Kind, PlannedMember, Product

ADOPT = Job("pretrained", "tutti.jobs.models.pretrained.adoption:adopt", neural=True)


class Pretrained(PretrainedSettings, Entry):
    model: ModelName
    """A name on the Hugging Face hub, with an optional `@revision`; a folder that transformers loads; or a single
    member that Tutti exported."""
    decode: DecodeSettings = DecodeSettings()
    """How it translates."""


def plan_pretrained(context: Context, entry: Pretrained) -> Product:
    if is_export(Path(entry.model)):
        if given := sorted(entry.model_fields_set & set(PretrainedSettings.model_fields)):
            raise context.refusal(given[0], f"An exported system keeps its own settings. Leave {given[0]} out.")
        return member_product(context, exported_member(context, Path(entry.model), "model"), entry.decode)
    try:
        stored = stored_model(context.graph, entry.model)
        task = task_for(stored, entry.only(PretrainedSettings), context.data.languages)
    except InputError as error:
        raise context.refusal("model", str(error)) from None
    shown: dict[str, Any] = {}
    if entry.examples:
        shown = {"corpus": context.data.text(["train"], monolingual=False)[0], "examples": entry.examples}
    fetched = stored.folder.parent
    context.graph.steps[fetched.name].gigabytes = stored.gigabytes
    folder = context.add(ADOPT, "load", model=fetched, task=task, **shown)
    settings = LanguageModelSettings() if entry.language_model else TrainSettings(direction=entry.direction)
    foreign = Foreign(family_of(stored), vocabulary_digest(stored))
    member = PlannedMember(folder, folder, settings, ("train",), foreign=foreign, gigabytes=stored.gigabytes)
    return member_product(context, member, entry.decode)


PRETRAINED_KIND = Kind(Pretrained, plan_pretrained)
