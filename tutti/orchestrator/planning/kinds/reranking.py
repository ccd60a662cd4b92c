"""The kinds that choose among candidates: `mbr` and `rerank`."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, NonNegativeInt, Tag, WithJsonSchema, model_validator

from tutti.jobs.data.locations import File
from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.errors import suggestion
from tutti.jobs.metrics.neural.specs import KNOWN
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import terms
from tutti.jobs.nbest import NBEST
from tutti.jobs.plugins import FILES_SCHEMA, Plugin, with_its_files
from tutti.jobs.reranking.names import feature_position, system_position
from tutti.jobs.reranking.settings import (
    FEATURES,
    TEXT_FEATURES,
    TUNED,
    EarlierStudies,
    MbrSettings,
    TuneSettings,
    WeightingSettings,
)
from tutti.jobs.reranking.specs import (
    FeatureSpec,
    FunctionFeature,
    NeuralFeature,
    Proposer,
    Reranker,
    TextFeature,
    costly_places,
)
from tutti.jobs.settings import OneOrMore, Settings
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.external import SetFiles
from tutti.orchestrator.planning.kinds.functions import stored
from tutti.orchestrator.planning.kinds.members import may_know_the_way_back
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, PlannedSystem, Product

IMPORT_SCORES = Job("scores", "tutti.jobs.reranking.external:import_scores", version=2)
POOL = Job("pool", "tutti.jobs.reranking.pooling:pool")
FEATURE = Job("feature", "tutti.jobs.reranking.features:compute_feature")
FEATURE_JOBS: dict[type, Job] = {
    ModelScore: replace(FEATURE, neural=True),
    FunctionFeature: replace(FEATURE, neural=True),
    TextFeature: replace(FEATURE, version=2),
    NeuralFeature: Job("neural-feature", "tutti.jobs.reranking.neural:compute_feature", neural=True),
}
SCORE_CANDIDATES = Job("score-candidates", "tutti.jobs.reranking.neural:score_candidates", neural=True)
TUNE = Job("tune", "tutti.jobs.reranking.tuning:tune", version=2)
TUNE_MBR = Job("tune-mbr", "tutti.jobs.reranking.tuning:tune_mbr", version=2)
RERANK = Job("rerank", "tutti.jobs.reranking.reranker:rerank")

SAMPLING = {"search": "sample", "epsilon": 0.02, "shortlist": False}


class WayBack(Settings):
    """A target-to-source feature that costs no training."""

    reverse: str
    """A member that has learnt `both_directions`, or a grid or an ensemble of such. It scores the source."""


class OwnFeature(Settings):
    """A feature of the user's own: give `function` or `scores`."""

    function: Plugin | None = None
    """`file.py:function`. It gets a list of sources and an equally long list of candidates, and returns a number for
    each pair, or a dictionary of such lists."""
    files: Annotated[Any, WithJsonSchema(FILES_SCHEMA)] = None
    """The files, folders or globs that the function reads or imports. They are copied into the store and into exports,
    and a change in one reruns the feature."""
    scores: dict[str, File] | None = None
    """For each set, a file with a line of numbers for each candidate, or a rescored n-best list."""
    name: str | None = None
    """What reports call it."""

    @model_validator(mode="before")
    @classmethod
    def _files_go_with_the_function(cls, value: Any) -> Any:
        return with_its_files(value)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.function is None) == (self.scores is None):
            raise ValueError("Give either 'function: file.py:name' or 'scores: {SET: FILE}'.")
        if self.files and self.function is None:
            raise ValueError("Only a function has 'files'.")
        return self


def _feature_type(value: Any) -> str:
    if isinstance(value, dict):
        return "WayBack" if "reverse" in value else "OwnFeature"
    return type(value).__name__ if isinstance(value, Settings) else "str"


FeatureEntry = Annotated[
    Annotated[str, Tag("str")] | Annotated[OwnFeature, Tag("OwnFeature")] | Annotated[WayBack, Tag("WayBack")],
    Discriminator(_feature_type),
]


class Selector(Entry):
    of: Annotated[OneOrMore[str], Field(min_length=1)]
    """The system that proposes candidates, or several whose candidates are pooled. The first is the one to beat."""
    candidates: Annotated[int, Field(ge=2, le=1000)] = 50
    """How many each system proposes."""
    samples: NonNegativeInt = 0
    """How many more each neural system draws by epsilon sampling."""
    dev: str | None = None
    """The name in `data.dev_sets` of the set on which it is tuned, in place of `data.tune` and `data.dev`."""


class Mbr(MbrSettings, Selector):
    """Minimum Bayes risk, with its weighting chosen on dev."""


class Rerank(TuneSettings, Selector):
    """A weighted sum of features, tuned on dev."""

    features: OneOrMore[FeatureEntry] = TEXT_FEATURES
    """Systems that score candidates; `length`, `mbr`, `repetition` and `numbers`; neural metrics; `{reverse: MEMBER}`;
    and features of your own. The scores that come with the candidates are always used."""
    wordiness: Literal["auto", "corpus", "tuning-set"] = "auto"
    """Whose length BLEU's brevity penalty aims at in tuning. By default that of `data.train`, unless the reranker has
    a `dev` set of its own, or its candidates owe nothing to that corpus."""


def plan_mbr(context: Context, entry: Mbr) -> Product:
    candidates = Candidates(context, entry)
    tuning_set = context.data.sets[_tuning_set(context)]
    lists, more = candidates.lists(tuning_set.source), dict[str, Any]()
    if model := context.neural.models.get(entry.utility):
        candidates.features.append((entry.utility, NeuralFeature(model=model, mbr=entry.only(WeightingSettings))))
        more["features"] = candidates.columns(tuning_set.source, lists)
    tuned = context.add(
        TUNE_MBR,
        "weighting",
        cost=5,
        lists=lists,
        references=tuning_set.references,
        settings=entry.only(MbrSettings),
        metric=_tuning_metric(context, entry.utility, lists),
        **more,
    )
    return candidates.product(tuned)


def plan_rerank(context: Context, entry: Rerank) -> Product:
    candidates = Candidates(context, entry)
    for feature in entry.features:
        candidates.add_feature(feature)
    if len(candidates.systems) > 1:  # Each model then also scores the candidates that it did not propose.
        for system in candidates.systems:
            candidates.add_members(system)
    tuning_set = context.data.sets[_tuning_set(context)]
    lists = candidates.lists(tuning_set.source)
    features = candidates.columns(tuning_set.source, lists)
    tuned = context.add(
        TUNE,
        "tune",
        cost=entry.trials / 100,
        lists=lists,
        features=features,
        references=tuning_set.references,
        settings=entry.only(TuneSettings),
        metric=_tuning_metric(context, entry.metric, lists),
        study=EarlierStudies(steps=str(context.graph.store.steps)),
        selections=candidates.selections(),
        costly=costly_places([feature for _, feature in candidates.features]),
        **({"corpus": context.data.text(["train"])[0]} if _aims_at_corpus(context, entry, lists) else {}),
    )
    return candidates.product(tuned)


def _aims_at_corpus(context: Context, entry: Rerank, lists: Path) -> bool:
    if "bleu" not in terms(entry.metric):
        return False
    if entry.wordiness != "auto":
        return entry.wordiness == "corpus"
    return entry.dev is None and context.data.underlies(lists)


def _tuning_set(context: Context) -> str:
    return context.dev or ("tune" if "tune" in context.data.sets else "dev")


def _tuning_metric(context: Context, target: str, lists: Path) -> MetricSettings:
    """Each neural metric scores the candidates in a step of its own, which rerankers of the same lists share."""
    metric, set_name, models = context.metric_for(target), _tuning_set(context), {}
    found = context.data.sets[set_name]
    for name, model in metric.neural.items():
        folder = context.add(
            SCORE_CANDIDATES,
            f"{name} of the candidates",
            cost=50,
            model=context.neural.for_set(name, set_name, [found.source, *found.references]),
            lists=lists,
            references=found.references,
        )
        models[name] = model.model_copy(update={"scores": folder / KNOWN})
    return metric.model_copy(update={"neural": models})


class Candidates:
    """The steps that give a text its lists and their features."""

    def __init__(self, context: Context, entry: Selector) -> None:
        self.context = context
        self.systems = context.systems(entry.of, "of")
        self.searches = [self._searches(system, entry) for system in self.systems]
        self.features: list[tuple[str, FeatureSpec | SetFiles]] = []
        if entry.samples and all(len(searches) == 1 for searches in self.searches):
            raise context.refusal("samples", "Only a neural model or an ensemble can sample, and 'of' names none.")

    def _searches(self, system: PlannedSystem, entry: Selector) -> list[tuple[Callable[[Path, int], Path], Any, int]]:
        """For each search of a system: how to plan it, its spec, and its count."""
        decode, spec = system.product.decode, system.product.translator
        if decode is None or system.product.reverse:
            raise self.context.refusal("of", f"'{system.name}' does not translate into the target language.")
        if not (entry.samples and isinstance(spec, Decoder)):
            return [(decode, spec, entry.candidates)]
        sampler = spec.searching(**SAMPLING)
        return [(decode, spec, entry.candidates), (self.context.decoding(sampler), sampler, max(entry.samples, 2))]

    def add_feature(self, feature: str | OwnFeature | WayBack) -> None:
        context = self.context
        known = [*TEXT_FEATURES, *context.neural.models]
        match feature:
            case WayBack():
                for system in context.systems([feature.reverse], "features"):
                    self._add_way_back(system)
            case OwnFeature(function=Plugin() as plugin):
                self._add(feature.name or plugin.function, FunctionFeature(function=stored(context.graph, plugin)))
            case OwnFeature():
                self._add(feature.name or "scores", SetFiles.of(context, "features", feature.scores or {}))
            case name if not context.is_system(name) and name in TEXT_FEATURES:
                language = context.data.languages[0] if name == "numbers" else None
                self._add(name, TextFeature(name=name, metric=context.metric, source_language=language))
            case name if name in context.neural.models:
                if context.is_system(name):
                    raise context.refusal("features", f"'{name}' is both a system and a metric. Rename one of them.")
                self._add(name, NeuralFeature.of(context.metric_for(name).neural[name]))
            case name if not context.is_system(name) and (fix := suggestion(name, known)).endswith("?"):
                raise context.refusal("features", f"There is no feature '{name}'. {fix}")
            case name:
                for system in context.systems([name], "features"):
                    if system.product.feature is not None:
                        self._add(system.name, system.product.feature)
                    elif not self.add_members(system):
                        raise context.refusal("features", f"'{name}', of kind {system.kind}, cannot score candidates.")

    def _add_way_back(self, system: PlannedSystem) -> None:
        spec, graph = system.product.translator, self.context.graph
        members = spec.members if isinstance(spec, Decoder) and not system.product.reverse else ()
        if not members or not all(may_know_the_way_back(graph, member) for member in members):
            raise self.context.refusal(
                "features", f"'{system.name}' does not learn target to source. Set its `both_directions: true`."
            )
        for member, name in zip(members, system.product.member_names or [system.name], strict=False):
            self._add(f"{name} reversed", ModelScore(member=member, back=True))

    def add_members(self, system: PlannedSystem) -> bool:
        """The score of each member of a neural system, if it is one."""
        spec = system.product.translator
        members = spec.members if isinstance(spec, Decoder) else ()
        for member, name in zip(members, system.product.member_names or [system.name], strict=False):
            self._add(name, ModelScore(member=member))
        return bool(members)

    def _add(self, name: str, feature: FeatureSpec | SetFiles) -> None:
        if all(feature != other for _, other in self.features):
            taken = [system.name for system in self.systems] + [other for other, _ in self.features]
            self.features.append((next(each for each in _spellings(name) if each not in taken), feature))

    def selections(self) -> dict[str, Path]:
        specs = {system_position(index): system.product.translator for index, system in enumerate(self.systems)}
        return {place: spec.selection for place, spec in specs.items() if isinstance(spec, Decoder) and spec.selection}

    def names(self) -> dict[str, str]:
        names = {feature_position(index): name for index, (name, _) in enumerate(self.features)}
        for index, system in enumerate(self.systems):
            names[place := system_position(index)] = system.name
            names |= {f"{place}.member{number}": name for number, name in enumerate(system.product.member_names)}
        return names

    def lists(self, text: Path) -> Path:
        systems = tuple(
            tuple(decode(text, count) / NBEST for decode, _, count in searches) for searches in self.searches
        )
        whole_lines = any(isinstance(feature, SetFiles) for _, feature in self.features)
        if sum(map(len, systems)) == 1 and not whole_lines:
            return systems[0][0]
        label = f"pool {self.context.describe(text)}"
        return self.context.add(POOL, label, systems=systems, whole_lines=whole_lines) / NBEST

    def columns(self, text: Path, lists: Path) -> tuple[Path, ...]:
        """A step for each feature, so that adding one recomputes no other."""
        folders = []
        for name, feature in self.features:
            label = f"feature {name} {self.context.describe(text)}"
            if isinstance(feature, SetFiles):
                folders.append(self.context.add(IMPORT_SCORES, label, file=feature.find(text)[1], lists=lists))
            else:
                job = FEATURE_JOBS.get(type(feature), FEATURE)
                folders.append(self.context.add(job, label, cost=5, feature=feature, lists=lists))
        return tuple(folder / FEATURES for folder in folders)

    def product(self, tuned: Path) -> Product:
        weights = tuned / TUNED

        def decode(text: Path, count: int) -> Path:
            label, lists = f"select {self.context.describe(text)}", self.lists(text)
            features = self.columns(text, lists)
            return self.context.add(RERANK, label, lists=lists, features=features, weights=weights, count=count)

        return Product(
            steps=(tuned,),
            decode=decode,
            translator=self._translator(weights),
            tuned_on=_tuning_set(self.context),
            feature_names=self.names(),
        )

    def _translator(self, weights: Path) -> Reranker | None:
        """None if it rests on files, which know no new text."""
        features = tuple(feature for _, feature in self.features if not isinstance(feature, SetFiles))
        if len(features) < len(self.features) or any(system.product.translator is None for system in self.systems):
            return None
        systems = tuple(tuple(Proposer(system=spec, count=count) for _, spec, count in each) for each in self.searches)
        return Reranker(systems=systems, features=features, weights=weights, names=self.names())


def _spellings(name: str) -> Iterator[str]:
    """For a feature whose name is taken, as that of a system that also proposes candidates is."""
    yield name
    yield f"{name} (feature)"
    yield from (f"{name} (feature {number})" for number in itertools.count(2))


MBR_KIND = Kind(Mbr, plan_mbr)
RERANK_KIND = Kind(Rerank, plan_rerank)
