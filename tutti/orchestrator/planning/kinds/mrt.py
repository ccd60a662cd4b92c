"""The kind `mrt`."""

from dataclasses import replace

from pydantic import Field, PositiveInt

from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.plugins import Plugin
from tutti.jobs.settings import OneOrMore
from tutti.jobs.training.settings import TrainSettings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.fine_tuning import tokens, with_adapter, with_defaults
from tutti.orchestrator.planning.kinds.functions import stored
from tutti.orchestrator.planning.kinds.members import member_named, member_product
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, Product

MRT = Job("mrt", "tutti.jobs.mrt.finetune:mrt", version=3, neural=True, grouped=True)


class Mrt(MrtSettings, Entry):
    of: str
    """The trained or averaged system to fine-tune. Given a grid, each member is."""
    corpora: OneOrMore[str] | None = Field(None, min_length=1)
    """What it is fine-tuned on: `train`, and names from `data.corpora`. By default what the member was trained on."""
    lora: PositiveInt | None = None
    """For a pretrained model: train and store only a LoRA adapter of this rank."""
    dev: str | None = None
    """The name in `data.dev_sets` of the set on which its weights are chosen. By default the member's own."""
    decode: DecodeSettings = DecodeSettings()
    """How it translates, also in the checks on dev that choose its weights."""


def plan_mrt(context: Context, entry: Mrt) -> Product:
    parent = member_named(context, entry.of, "of")
    if not isinstance(parent.settings, TrainSettings):
        raise context.refusal("of", f"'{entry.of}' is a language model. MRT needs a member that translates.")
    parent = replace(with_adapter(context, parent, entry.lora), dev=entry.dev or parent.dev)
    corpora, dev = entry.corpora or parent.corpora, context.data.sets[parent.dev]
    settings = with_defaults(entry.only(MrtSettings), parent)
    if isinstance(entry.loss, Plugin):
        settings = settings.model_copy(update={"loss": stored(context.graph, entry.loss)})
    folder = context.add(
        MRT,
        "mrt",
        cost=50.0,
        settings=settings,
        start=parent.folder,
        tokens=tokens(context, parent, corpora),
        dev_source=dev.source,
        dev_references=dev.references,
        metric=context.metric if isinstance(entry.loss, Plugin) else context.metric_for(entry.loss),
        decode=entry.decode.for_dev_checks(),
    )
    return member_product(context, replace(parent, folder=folder, corpora=corpora, has_checkpoints=False), entry.decode)


MRT_KIND = Kind(Mrt, plan_mrt, for_each="of")
