"""The kinds `train`, `neural-lm` and `average`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.settings import OneOrMore
from tutti.jobs.training.settings import INHERITED, AverageSettings, LanguageModelSettings, TrainSettings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, PlannedMember, Product

TRAIN = Job("train", "tutti.jobs.training.train:train", version=3, neural=True, grouped=True, keeps_checkpoints=True)
NEURAL_LM = replace(TRAIN, kind="neural-lm")
AVERAGE = Job("average", "tutti.jobs.training.averaging:average", neural=True)
CHECKPOINT = Job("checkpoint", "tutti.jobs.training.averaging:checkpoint")


class NeuralLM(LanguageModelSettings, Entry):
    corpora: OneOrMore[str] = Field(("train",), min_length=1)
    """What it is trained on: `train`, and names from `data.corpora`."""
    start: str | None = Field(None, alias="from")
    """A system whose weights, shape, direction and vocabulary it takes over and trains further."""
    vocabulary: VocabularySettings | None = None
    """A vocabulary of its own, in place of `data.vocabulary`. Members of one ensemble must share theirs."""


class Train(TrainSettings, NeuralLM):
    decode: DecodeSettings = DecodeSettings()
    """How it translates."""


class Average(AverageSettings, Entry):
    of: str
    """The trained system whose checkpoints are averaged. Given a grid, each member's are."""
    decode: DecodeSettings = DecodeSettings()
    """How it translates."""


def plan_training(context: Context, entry: NeuralLM) -> Product:
    translates = isinstance(entry, Train)
    settings = entry.only(TrainSettings if translates else LanguageModelSettings)
    vocabulary, start = None, None
    if entry.start is not None:
        parent = member_named(context, entry.start, "from")
        if isinstance(parent.settings, TrainSettings) != translates:
            raise context.refusal("from", "A translation model and a language model cannot continue one another.")
        if entry.vocabulary and context.data.vocabulary(entry.vocabulary, context.name) != parent.vocabulary:
            raise context.refusal("vocabulary", f"It must keep the vocabulary of '{entry.start}'. Leave this out.")
        vocabulary, start = parent.vocabulary, parent.folder
        settings = _inheriting(context, settings, parent.settings)
    vocabulary = vocabulary or context.data.vocabulary(entry.vocabulary, context.name)
    folder = context.add(
        TRAIN if translates else NEURAL_LM,
        "train",
        cost=100.0,
        settings=settings,
        tokens=context.data.tokens(entry.corpora, vocabulary, monolingual=not translates),
        vocabulary=vocabulary,
        start=start,
        **_dev(context, settings),
        # Without the options of case, so that asking for another score retrains nothing.
        metric=MetricSettings(language=context.metric.language, tokenize=context.metric.tokenize),
    )
    member = PlannedMember(folder, vocabulary, settings, entry.corpora, has_checkpoints=True)
    return member_product(context, member, entry.decode if isinstance(entry, Train) else DecodeSettings())


def plan_average(context: Context, entry: Average) -> Product:
    parent = member_named(context, entry.of, "of")
    _check_checkpoints(context, parent, entry.needed, "best" if entry.best else "last")
    searches = entry.by != "loss" and (entry.best is not None or entry.last == "auto")
    folder = context.add(
        AVERAGE,
        "average",
        cost=10.0,
        checkpoints=entry.needed,
        member=parent.folder,
        settings=entry.only(AverageSettings),
        decode=entry.decode.for_dev_checks() if searches else DecodeSettings(),
        **_dev(context, parent.settings),
        metric=context.metric_for(entry.by) if searches else context.metric,
    )
    return member_product(context, replace(parent, folder=folder, has_checkpoints=False), entry.decode)


def member_named(context: Context, name: str, key: str) -> PlannedMember:
    """The one neural model that the setting `key` names."""
    systems = context.systems([name], key)
    if len(systems) != 1 or systems[0].product.member is None:
        raise context.refusal(key, f"'{name}' is not one neural model. Name a train, average, mrt or neural-lm system.")
    return systems[0].product.member


def member_product(context: Context, member: PlannedMember, decode: DecodeSettings) -> Product:
    """Every member can score candidates, and all but a language model can translate."""
    product = Product(steps=(member.folder,), feature=ModelScore(member=member.folder), member=member)
    if not isinstance(member.settings, TrainSettings):
        return product
    decoder = Decoder(members=(member.folder,), decode=decode)
    reverse = member.settings.direction == "target-to-source"
    return replace(product, translator=decoder, decode=context.decoding(decoder), reverse=reverse)


def checkpoint_members(context: Context, member: PlannedMember, count: int) -> list[PlannedMember]:
    """A run's last `count` checkpoints, each as a member."""
    _check_checkpoints(context, member, count, "checkpoints")
    folders = [
        context.add(CHECKPOINT, f"checkpoint -{back}", checkpoints=back + 1, member=member.folder, back=back)
        for back in range(count)
    ]
    return [replace(member, folder=folder, has_checkpoints=False) for folder in folders]


def _check_checkpoints(context: Context, member: PlannedMember, count: int, key: str) -> None:
    if not member.has_checkpoints:
        raise context.refusal("of", "Only a train or neural-lm system has checkpoints. Name the run itself.")
    if count > (most := member.settings.most_checkpoints):
        fix = (
            f"Raise its keep_checkpoints to {count}" if most == member.settings.keep_checkpoints else "Save more often"
        )
        raise context.refusal(
            key, f"This needs {count} checkpoints, and the run keeps {most}. {fix}, or ask for fewer."
        )


def _inheriting(
    context: Context, settings: LanguageModelSettings, parent: LanguageModelSettings
) -> LanguageModelSettings:
    """A dimension gives way to the parent's, since it may come from `defaults`. Another direction is a mistake."""
    for name in {"direction", "architecture"} & settings.model_fields_set:
        if getattr(settings, name) != getattr(parent, name):
            raise context.refusal(name, f"The model that it continues is {getattr(parent, name)}. Leave {name} out.")
    return settings.model_copy(update=parent.model_dump(include=set(INHERITED)))


def _dev(context: Context, settings: LanguageModelSettings) -> dict[str, Any]:
    dev = context.data.sets["dev"]
    source: Path | None = dev.source if isinstance(settings, TrainSettings) else None
    return {"dev_source": source, "dev_references": dev.references}


TRAIN_KIND = Kind(Train, plan_training, for_each="from")
NEURAL_LM_KIND = Kind(NeuralLM, plan_training, for_each="from")
AVERAGE_KIND = Kind(Average, plan_average, for_each="of")
