"""The kinds `train`, `neural-lm` and `average`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.settings import OneOrMore
from tutti.jobs.training.settings import INHERITED, NEEDS_JOINT, AverageSettings, LanguageModelSettings, TrainSettings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds import fine_tuning
from tutti.orchestrator.planning.kinds.exported import export_named, exported_member
from tutti.orchestrator.planning.kinds.members import check_checkpoints, may_be_joint, member_named, member_product
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, PlannedMember, Product
from tutti.orchestrator.store.migration import defaults_then

TRAIN = Job("train", "tutti.jobs.training.train:train", version=3, neural=True, grouped=True, keeps_checkpoints=True)
NEURAL_LM = replace(TRAIN, kind="neural-lm")
AVERAGE = Job("average", "tutti.jobs.training.averaging:average", neural=True)


class NeuralLM(LanguageModelSettings, Entry):
    corpora: OneOrMore[str] = Field(("train",), min_length=1)
    """What it is trained on: `train`, and names from `data.corpora`."""
    start: str | None = Field(None, alias="from")
    """A system, or an exported folder, whose weights, shape, direction and vocabulary it takes over and trains
    further."""
    lora: PositiveInt | None = None
    """With `from` a pretrained model: train and store only a LoRA adapter of this rank."""
    replay: NonNegativeFloat | Literal["auto"] = "auto"
    """With `from`: for each of its own sentences, how many of the parent's other corpora it also sees, so that it
    does not forget them. By default 3, if it has neither `train` nor any corpus of the parent's, and else none."""
    dev: str | None = None
    """The name in `data.dev_sets` of the set on which its weights are chosen. By default `data.dev`."""
    vocabulary: VocabularySettings | None = None
    """A vocabulary of its own, in place of `data.vocabulary`. Members of one ensemble must share theirs."""


class Train(TrainSettings, NeuralLM):
    teacher: str | None = None
    """A system to distil: its translations of the sources in `corpora` take the place of their targets."""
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
    parent = _parent(context, entry) if entry.start is not None else None
    if parent:
        settings = fine_tuning.with_defaults(_inheriting(context, settings, parent.settings), parent)
    elif key := "lora" if entry.lora else "replay" if entry.replay not in ("auto", 0) else None:
        raise context.refusal(key, f"{key} is for a model that is trained further. Add `from`.")
    vocabulary = parent.vocabulary if parent else context.data.vocabulary(entry.vocabulary, context.name)
    if isinstance(entry, Train) and entry.both_directions is True and not may_be_joint(context.graph, vocabulary):
        raise context.refusal("both_directions", NEEDS_JOINT)
    member = parent or PlannedMember(Path(), vocabulary, settings, ())
    corpora = _taught(context, entry, settings) if isinstance(entry, Train) and entry.teacher else entry.corpora
    replay = 0 if corpora != entry.corpora and entry.replay == "auto" else entry.replay
    member = replace(member, settings=settings, dev=entry.dev or "dev", has_checkpoints=True)
    folder = context.add(
        TRAIN if translates else NEURAL_LM,
        "train",
        cost=max(100.0, 60 * (settings.minutes or 0)),
        settings=settings,
        tokens=fine_tuning.replayed_tokens(context, member, corpora, replay),
        vocabulary=vocabulary,
        start=parent and parent.folder,
        **_dev(context, member),
        # Without the options of case, so that asking for another score retrains nothing.
        metric=MetricSettings(language=context.metric.language, tokenize=context.metric.tokenize),
    )
    if folder.name in context.graph.format_1.ranks:
        then = {name: value for name, value in defaults_then(folder).items() if getattr(settings, name, None) == "auto"}
        context.graph.steps[folder.name].arguments["settings"] = settings.model_copy(update=then)
    learnt = tuple(dict.fromkeys([*member.learnt, *corpora]))
    member = replace(member, folder=folder, corpora=corpora, learnt=learnt)
    return member_product(context, member, entry.decode if isinstance(entry, Train) else DecodeSettings())


def _taught(context: Context, entry: Train, settings: LanguageModelSettings) -> tuple[str, ...]:
    """Sequence-level distillation (Kim and Rush 2016)."""
    teacher, *others = context.systems([str(entry.teacher)], "teacher")
    if others:
        raise context.refusal(
            "teacher", f"'{entry.teacher}' stands for several systems. Name one, or an ensemble of them."
        )
    if teacher.product.translator is None or teacher.product.reverse:
        raise context.refusal("teacher", f"'{teacher.name}' cannot translate new text into the target language.")
    if isinstance(settings, TrainSettings) and settings.direction == "target-to-source":
        raise context.refusal("teacher", "A target-to-source member cannot have a teacher.")
    return tuple(context.data.taught(name, entry.teacher or "") for name in entry.corpora)


def _parent(context: Context, entry: NeuralLM) -> PlannedMember:
    name = str(entry.start)
    export = export_named(context, name)
    parent = exported_member(context, export, "from") if export else member_named(context, name, "from")
    if isinstance(parent.settings, TrainSettings) != isinstance(entry, Train):
        raise context.refusal("from", "A translation model and a language model cannot continue one another.")
    if entry.vocabulary and (
        parent.foreign or context.data.vocabulary(entry.vocabulary, context.name) != parent.vocabulary
    ):
        raise context.refusal("vocabulary", f"It must keep the vocabulary of '{name}'. Leave this out.")
    if parent.foreign and entry.subword_sampling:
        raise context.refusal("subword_sampling", "A pretrained model's tokeniser cannot sample. Leave this out.")
    return fine_tuning.with_adapter(context, parent, entry.lora)


def plan_average(context: Context, entry: Average) -> Product:
    parent = member_named(context, entry.of, "of")
    check_checkpoints(context, parent, entry.needed, "best" if entry.best else "last")
    searches = entry.by != "loss" and (entry.best is not None or entry.last == "auto")
    folder = context.add(
        AVERAGE,
        "average",
        cost=10.0,
        checkpoints=entry.needed,
        member=parent.folder,
        settings=entry.only(AverageSettings),
        decode=entry.decode.for_dev_checks() if searches else DecodeSettings(),
        **_dev(context, parent),
        metric=context.metric_for(entry.by) if searches else context.metric,
    )
    context.graph.steps[folder.name].wanted_checkpoints = entry.wanted
    return member_product(context, replace(parent, folder=folder, has_checkpoints=False), entry.decode)


def _inheriting(
    context: Context, settings: LanguageModelSettings, parent: LanguageModelSettings
) -> LanguageModelSettings:
    """A dimension gives way to the parent's, since it may come from `defaults`. Another direction is a mistake."""
    for name in {"direction", "architecture"} & settings.model_fields_set:
        if getattr(settings, name) != getattr(parent, name):
            raise context.refusal(name, f"The model that it continues is {getattr(parent, name)}. Leave {name} out.")
    return settings.model_copy(update=parent.model_dump(include=set(INHERITED)))


def _dev(context: Context, member: PlannedMember) -> dict[str, Any]:
    dev = context.data.sets[member.dev]
    source: Path | None = dev.source if isinstance(member.settings, TrainSettings) else None
    return {"dev_source": source, "dev_references": dev.references}


TRAIN_KIND = Kind(Train, plan_training, for_each="from")
NEURAL_LM_KIND = Kind(NeuralLM, plan_training, for_each="from")
AVERAGE_KIND = Kind(Average, plan_average, for_each="of")
