"""Turns an experiments file into systems and the steps that build and score them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import TRANSLATIONS
from tutti.jobs.systems.specs import SystemSpec
from tutti.orchestrator.experiment.complaints import Keys
from tutti.orchestrator.experiment.file import ExperimentFile, SearchSettings, Variant, circle
from tutti.orchestrator.planning.graph import Graph, Job
from tutti.orchestrator.planning.kinds.data import Data
from tutti.orchestrator.planning.kinds.exported import export_named
from tutti.orchestrator.planning.kinds.system import Entry, PlannedSystem
from tutti.orchestrator.planning.kinds.table import KINDS
from tutti.orchestrator.planning.neural import NeuralMetrics
from tutti.orchestrator.planning.searches import Search
from tutti.orchestrator.store.steps import Store

DECODE = Job("decode", "tutti.jobs.decoding.decode:decode", version=3, neural=True)
SCORE = Job("score", "tutti.jobs.metrics.scoring:score", version=2)
LIKELIHOOD = Job("likelihood", "tutti.jobs.metrics.likelihood:likelihood", neural=True)

A_CORPUS = "a corpus"
MAX_CHAIN = 100


class UndecidedError(Exception):
    """A system rests on a search that has not ended."""


class Planner:
    """With `stand_ins`, made-up trials win every search, so that what rests on one is checked before it starts."""

    def __init__(self, file: ExperimentFile, store: Store, stand_ins: bool = False) -> None:
        self.file, self.graph, self._stand_ins = file, Graph(store), stand_ins
        self.neural = NeuralMetrics(
            self.graph,
            file.settings.scoring.neural,
            lambda name, message: file.document.error(message, ("scoring", "neural", name)),
        )
        self.data = Data(self.graph, file.settings.data, self._translate, self._is_reverse, self._least_scores())
        self.groups: dict[str, list[PlannedSystem]] = {}
        """For each name in the file, the systems that it stands for."""
        self.searches: dict[str, Search] = {}
        self.undecided: list[str] = []
        self._named: dict[str, list[PlannedSystem]] = {}
        """By every name with a slash that stands for some of a grid's members."""
        self._chain: list[str] = []
        self._set_names = {
            text: name for name, found in self.data.sets.items() for text in (found.source, *found.references)
        }
        self._size = 0

    def find(self, name: str, refusal: Callable[[str], Exception] = InputError) -> list[PlannedSystem]:
        """The systems that a name stands for: one, a grid's members, or a search's winners."""
        group = name.partition("/")[0]
        if group not in self.file.sweeps:
            raise refusal(self.file.unknown(name))
        if group in self._chain:
            raise refusal(circle([*self._chain, group]))
        if len(self._chain) > MAX_CHAIN:
            raise refusal(f"Systems rest on each other more than {MAX_CHAIN} deep.")
        if group not in self.groups and group not in self.undecided:
            self._plan_group(group)
        if group in self.undecided:
            raise UndecidedError(group)
        members = self.groups[group]
        found = members if name == group else self._named.get(name, [])
        if not found and self.file.sweeps[group].search:
            raise refusal(f"Name the search itself, '{group}', which stands for its best `keep` trials.")
        if not found:
            raise refusal(self.file.unknown(name, [one.name for one in members]))
        return found

    def find_one(self, name: str, refusal: Callable[[str], Exception] = InputError) -> PlannedSystem:
        first, *others = self.find(name, refusal)
        if others:
            fix = "Give it `keep: 1`" if self._stand_ins else f"Name one, such as '{first.name}'"
            raise refusal(f"'{name}' stands for {len(others) + 1} systems. {fix}.")
        return first

    def _plan_group(self, name: str) -> None:
        self._chain.append(name)
        try:
            variants = self._applied_to_each(self.file.variants(name, self._chosen))
            members = [self._search(one, one.search) if one.search else [self._plan(one)] for one in variants]
            if not all(members):
                raise UndecidedError(name)
            self.groups[name] = [planned for found in members for planned in found]
            for planned in self.groups[name]:
                self._evaluate(planned, list(self.data.sets), () if planned.product.reverse else self.neural.models)
                for prefix in accumulate(planned.name.split("/"), "{}/{}".format):
                    self._named.setdefault(prefix, []).append(planned)
        except UndecidedError:
            self.undecided.append(name)
        finally:
            self._chain.pop()

    def _chosen(self, name: str, refusal: Callable[[str], Exception]) -> dict[str, Any]:
        """The values that the best trial of a search took, for a system that is `like` it."""
        winners, search = self.find(name, refusal), self.file.sweeps[name].search
        if len({winner.name.rpartition("/")[0] for winner in winners}) > 1:
            raise refusal(f"'{name}' is several searches, each with a winner of its own. Be like one without a grid.")
        return {key: value for key, value in winners[0].point.items() if search and key in search.space}

    def _applied_to_each(self, variants: list[Variant]) -> list[Variant]:
        """An `average` or `mrt` of several systems is one of each."""
        expanded: list[Variant] = []
        for variant in variants:
            key = KINDS[variant.kind].for_each or ""
            written = variant.values.get(key)
            names: list[Any] = written if isinstance(written, list) else [written]
            if not names or not all(isinstance(name, str) for name in names):
                expanded.append(variant)  # Validation has the word on it.
                continue
            context = _Context(self, variant)
            if key == "from" and export_named(context, names[0]):
                expanded.append(variant)
                continue
            parents = context.systems(names, key)
            for parent in parents:
                suffix = parent.name.removeprefix(f"{names[0]}/") if len(names) == 1 else parent.name
                if len(parents) == 1:
                    expanded.append(variant.using(key, parent.name, {}, variant.name))
                else:
                    point = ({key: parent.group} if len(names) > 1 else {}) | parent.point
                    expanded.append(variant.using(key, parent.name, point, f"{variant.name}/{suffix}"))
            self.file.check_size(self._size + len(expanded), variant.group)
        self._size += len(expanded)
        return expanded

    def _plan(self, variant: Variant) -> PlannedSystem:
        entry = self.file.entry(variant)
        context = _Context(self, variant, entry)
        if context.dev and context.dev not in self.data.dev_sets:
            is_test = context.dev in self.file.settings.data.test
            advice = "Choices are never made on a test set." if is_test else suggestion(context.dev, self.data.dev_sets)
            raise context.refusal("dev", f"There is no set '{context.dev}' under `data.dev_sets`. {advice}")
        try:
            product = KINDS[variant.kind].plan(context, entry)
        except InputError as error:
            raise error if error.place else context.refusal("", str(error)) from None
        parents = tuple(context.parents)
        planned = PlannedSystem(variant.name, variant.kind, entry, product, parents, variant.group, variant.point)
        searched = self.neural.among(variant.search.metric) if variant.search and product.decode else {}
        planned.favours = self.neural.aliases([*context.favours, *searched])
        return planned

    def _evaluate(self, planned: PlannedSystem, sets: Sequence[str], neural: Iterable[str]) -> None:
        """By the string metrics and these neural ones."""
        product = planned.product
        if product.decode is None:
            return
        metric = self.file.reverse_metric if product.reverse else self.file.metric
        for name in sets:
            found = self.data.sets[name]
            if product.reverse and not found.references:
                continue
            texts = [found.references[0], found.source] if product.reverse else [found.source, *found.references]
            folder, score = product.decode(texts[0], 1), None
            text, label = folder / TRANSLATIONS, f"{planned.name}: score {name}"
            if references := tuple(texts[1:]):
                score = self.graph.add(SCORE, label, translations=text, references=references, settings=metric)
            score = self.neural.scores(planned.name, name, text, texts, score, metric, neural)
            (planned.reverse_sets if product.reverse else planned.sets)[name] = folder, score

    def _least_scores(self) -> tuple[tuple[NeuralModel, float], ...]:
        """The corpus filter's `min_score`, by model and not by name."""
        least, models = self.file.settings.data.filter.min_score, self.neural.models
        usable = [name for name, model in models.items() if model.reference != "needed"]
        for name in least.keys() - usable:
            message = f"'{name}' is no neural metric that scores without a reference. {suggestion(name, usable)}"
            raise self.file.document.error(message, ("data", "filter", "min_score", name))
        return tuple((models[name], score) for name, score in least.items())

    def _search(self, variant: Variant, settings: SearchSettings) -> list[PlannedSystem]:
        if self._stand_ins:
            return Search(variant, settings, self._trial, self.graph).stand_ins()
        if variant.name not in self.searches:
            self.searches[variant.name] = Search(variant, settings, self._trial, self.graph)
            self.searches[variant.name].read_study(self.graph.store)
        return self.searches[variant.name].winners()

    def _trial(self, variant: Variant) -> PlannedSystem:
        """A trial sees its dev set alone."""
        planned = self._plan(variant)
        product = planned.product
        dev = self.data.sets[name := planned.dev]
        if product.decode:
            # The objective holds no other neural metric, so that adding one leaves the study as it is.
            target = variant.search.metric if variant.search else "bleu"
            self._evaluate(planned, [name], self.neural.among(target))
            planned.objective = (planned.sets or planned.reverse_sets)[name][1]
            if not product.reverse:
                self._evaluate(planned, [name], self.neural.among(target, self.file.settings.scoring.rank_by))
        else:
            texts: dict[str, Any] = {"source": dev.source, "reference": dev.references[0]}
            planned.objective = self.graph.add(
                LIKELIHOOD, f"{planned.name}: likelihood of dev", feature=product.feature, **texts
            )
        return planned

    def _translator(self, name: str) -> tuple[Callable[[Path, int], Path], bool]:
        """For a corpus that is `translated_by` a system: how to plan that, and whether it goes in reverse."""

        def refusal(message: str) -> InputError:
            corpora = self.file.settings.data.corpora.items()
            corpus = next((key for key, value in corpora if name in [part.translated_by for part in value]), "")
            return self.file.document.error(message, ("data", "corpora", corpus, "translated_by"))

        product = self.find_one(name, refusal).product
        if product.translator is None or product.decode is None:
            raise refusal(f"'{name}' cannot translate new text.")
        return product.decode, product.reverse

    def _translate(self, name: str, text: Path) -> Path:
        return self._translator(name)[0](text, 1)

    def _is_reverse(self, name: str) -> bool:
        return self._translator(name)[1]

    def describe(self, text: Path) -> str:
        return self._set_names.get(text, A_CORPUS)


class _Context:
    """What a kind's planner sees of the plan: see `kinds.system.Context`."""

    def __init__(self, planner: Planner, variant: Variant, entry: Entry | None = None) -> None:
        self._planner, self._variant = planner, variant
        self._resources = entry.resources if entry else None
        self.name, self.graph, self.data = variant.name, planner.graph, planner.data
        self.metric, self.neural = planner.file.metric, planner.neural
        self.favours: list[str] = []
        self.dev: str | None = getattr(entry, "dev", None)
        self.folder = planner.file.document.path.absolute().parent
        self.describe = planner.describe
        self.parents: dict[str, None] = {}

    def add(self, job: Job, action: str = "", /, *, cost: float = 1.0, **arguments: Any) -> Path:
        label = f"{self.name}: {action or job.kind}"
        return self.graph.add(job, label, resources=self._resources, cost=cost, group=self._variant.group, **arguments)

    def systems(self, names: Sequence[str], key: str) -> list[PlannedSystem]:
        systems = [
            planned
            for name in names
            for planned in self._planner.find(name, lambda message: self.refusal(key, message))
        ]
        self.parents |= dict.fromkeys(system.name for system in systems)
        self.favours += (name for system in systems for name in system.favours)
        return systems

    def metric_for(self, target: str) -> MetricSettings:
        self.favours += (models := self.neural.among(target))
        return self.metric.model_copy(update={"neural": models})

    def is_system(self, name: str) -> bool:
        return name.partition("/")[0] in self._planner.file.sweeps

    def refusal(self, key: str, message: str) -> InputError:
        keys: Keys = tuple(key.split(".")) if key else ()
        return self._planner.file.document.error(message, keys, self._variant.origins)

    def decoding(self, translator: SystemSpec) -> Callable[[Path, int], Path]:
        def decode(text: Path, count: int) -> Path:
            action = f"decode {self.describe(text)}" + (f", {count}-best" if count > 1 else "")
            # A corpus that is translated already stays, whatever the version: members have been trained on it.
            job = DECODE if self.describe(text) != A_CORPUS else replace(DECODE, version=1)
            return self.add(job, action, cost=5 + count, system=translator, text=text, count=count)

        return decode
