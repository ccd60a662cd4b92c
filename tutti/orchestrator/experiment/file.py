"""The schema of experiments.yaml, and the meaning of `defaults`, `like` and `grid`."""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Annotated, Any, Protocol, Self

from pydantic import Field, PositiveInt, model_validator

from tutti.jobs.data.settings import DataSettings
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.metrics.neural.specs import NeuralEntry, NeuralName
from tutti.jobs.metrics.settings import MetricSettings, Scoring
from tutti.jobs.metrics.table import TargetName, TunableName
from tutti.jobs.settings import Settings
from tutti.orchestrator.experiment.complaints import Keys
from tutti.orchestrator.experiment.document import Document, merged, nested

MAX_SYSTEMS = 20_000
NAME = re.compile(r"\w[\w.+-]{0,99}")

Values = Annotated[list[Any], Field(min_length=1)]


class KindSchema(Protocol):
    """What reading the file needs to know of a kind of system."""

    @property
    def entry(self) -> type[Settings]: ...

    @property
    def for_each(self) -> str | None: ...


class Range(Settings):
    """Numbers for a search to choose from: whole ones if both ends are written as whole numbers."""

    low: int | float
    """The least value."""
    high: int | float
    """The greatest value."""
    log: bool = False
    """Draw on a logarithmic scale."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must not be above `high`, and must be above 0 with `log`.")
        return self


class SearchSettings(Settings):
    """An Optuna study over a system's settings."""

    space: Annotated[dict[str, Range | Values], Field(min_length=1)]
    """For each setting (a dotted key), a list of choices or `{low, high, log}`."""
    trials: Annotated[PositiveInt, Field(le=MAX_SYSTEMS)] = 20
    """The budget. The first trial leaves the space at its defaults. A larger budget continues the study."""
    parallel: PositiveInt = 1
    """Trials at once. With one, the study is repeatable."""
    metric: TargetName = "bleu"
    """What a trial is judged by on dev. A model that does not translate is judged by its likelihood of dev."""
    keep: PositiveInt = 1
    """How many of the best trials the system's name stands for."""
    prune: bool = True
    """Stop a training run whose dev BLEU is under the median of the finished trials' at the same check."""
    seed: int = 0
    """Of the sampler."""


class Sweep(Settings):
    """The keys that every system has, whatever its kind."""

    kind: str | None = None
    """What it is. It may be left to `like`."""
    like: str | None = None
    """Another system, whose settings it starts from. Of a search it takes the best trial's. A grid is not inherited."""
    grid: dict[str, Values] = Field(default_factory=dict)
    """For each setting (a dotted key), a list of values. Every combination becomes a system."""
    search: SearchSettings | None = None
    """Let Optuna choose settings."""


class ScoringSettings(Scoring):
    neural: dict[NeuralName, NeuralEntry] = Field(default={})
    """Neural metrics, each under a name that then works wherever `bleu` does: `{comet: Unbabel/wmt22-comet-da}`."""
    rank_by: TunableName = "bleu"
    """The metric that ranks the systems on dev, and in which reports give gains."""


class Experiment(Settings):
    name: Annotated[str, Field(min_length=1, max_length=200, coerce_numbers_to_str=True)] | None = None
    """The experiment's name in MLflow. By default the name of the file's folder."""
    data: DataSettings
    """The corpora, and how they are prepared."""
    scoring: ScoringSettings = ScoringSettings()
    """How translations are scored."""
    defaults: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """For each kind, settings that its systems start from; and `decode`, for all that translate."""
    baseline: str | None = None
    """The system that gains are measured against. By default the first that translates."""
    systems: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    """What to build, by name."""


@dataclass(frozen=True)
class Variant:
    """One system's settings as written, before they are validated."""

    name: str
    group: str
    kind: str
    values: dict[str, Any]
    point: dict[str, Any]
    origins: tuple[Keys, ...]
    """The places in the file that its settings may come from, nearest first."""
    search: SearchSettings | None

    def at(self, point: dict[str, Any], name: str) -> Self:
        values = merged(self.values, *(nested(key, value) for key, value in point.items()))
        return replace(self, name=name, values=values, point=self.point | point)

    def using(self, key: str, parent: str, point: dict[str, Any], name: str) -> Self:
        """This, applied to one of the systems that its setting `key` names."""
        return replace(self, name=name, values=self.values | {key: parent}, point=point | self.point)

    def grid(self, grid: dict[str, list[Any]]) -> Iterator[Self]:
        for values in product(*grid.values()):
            point = dict(zip(grid, values, strict=True))
            yield self.at(point, "/".join([self.name, *(f"{key}={_short(value)}" for key, value in point.items())]))


def _short(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(_short, value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


class ExperimentFile:
    """A valid experiments file. A system's own settings are checked once its variants are known."""

    def __init__(self, document: Document, kinds: Mapping[str, KindSchema]) -> None:
        self.document, self._kinds = document, kinds
        self.settings = document.validate(Experiment, document.content)
        self.name = self.settings.name or document.path.resolve().parent.name
        self.metric = self._metric(self.settings.data.languages[1], self.settings.scoring)
        defaults = self.settings.defaults
        for key in defaults.keys() - {*self._kinds, "decode"}:
            raise document.error(
                f"There is no such kind. {suggestion(key, [*self._kinds, 'decode'])}", ("defaults", key)
            )
        document.validate(DecodeSettings, defaults.get("decode", {}), [("defaults", "decode")])
        self.sweeps = {name: self._sweep(name) for name in self.settings.systems}
        sizes = {name: math.prod(map(len, sweep.grid.values())) for name, sweep in self.sweeps.items()}
        self.check_size(sum(sizes.values()), max(sizes, key=sizes.__getitem__))

    @cached_property
    def reverse_metric(self) -> MetricSettings:
        """Without case, since a vocabulary may lowercase the source, which is here the output."""
        return self._metric(self.settings.data.languages[0], Scoring(lowercase=True))

    def _metric(self, language: str, scoring: Scoring) -> MetricSettings:
        values = {"language": language, **scoring.model_dump(include=set(Scoring.model_fields), exclude_defaults=True)}
        return self.document.validate(MetricSettings, values, [("scoring",)])

    def check_size(self, systems: int, name: str) -> None:
        if systems > MAX_SYSTEMS:
            message = f"This makes {systems:,} systems, over the limit of {MAX_SYSTEMS:,}. Try a `search`."
            raise self.document.error(message, ("systems", name, "grid"))

    def variants(self, name: str, chosen: Callable[[str, Callable[[str], Exception]], dict[str, Any]]) -> list[Variant]:
        """The system `name`, or the members of its grid. `chosen` gives the values of a search's winner."""
        lineage = self._lineage(name)
        values: dict[str, Any] = {}
        for ancestor in reversed(lineage):
            values = merged(values, self._own_values(ancestor))
            if ancestor != name and self.sweeps[ancestor].search:
                point = chosen(ancestor, lambda message: self.document.error(message, ("systems", name, "like")))
                values = merged(values, *(nested(key, value) for key, value in point.items()))
        kind = self._kind(lineage)
        defaults = self.settings.defaults
        decode = {"decode": defaults.get("decode", {})} if "decode" in self._kinds[kind].entry.model_fields else {}
        origins = (
            ("systems", name, "grid"),
            ("systems", name, "search", "space"),
            *(("systems", ancestor) for ancestor in lineage),
            ("defaults", kind),
        )
        sweep = self.sweeps[name]
        variant = Variant(name, name, kind, merged(decode, defaults.get(kind, {}), values), {}, origins, sweep.search)
        variants = list(variant.grid(sweep.grid))
        if len({variant.name for variant in variants}) < len(variants):
            raise self.document.error("A value is listed twice.", ("systems", name, "grid"))
        return variants

    def entry(self, variant: Variant) -> Any:
        return self.document.validate(
            self._kinds[variant.kind].entry, variant.values, variant.origins, [*Sweep.model_fields]
        )

    def _sweep(self, name: str) -> Sweep:
        if not NAME.fullmatch(name):
            message = "A system's name is up to 100 letters, digits and `_ . + -`, and starts with a letter or digit."
            raise self.document.error(message, ("systems", name))
        values = {key: value for key, value in self.settings.systems[name].items() if key in Sweep.model_fields}
        return self.document.validate(Sweep, values, [("systems", name)])

    def _own_values(self, name: str) -> dict[str, Any]:
        return {key: value for key, value in self.settings.systems[name].items() if key not in Sweep.model_fields}

    def _lineage(self, name: str) -> list[str]:
        """The system, the one that it is like, and so on."""
        lineage = [name]
        while (parent := self.sweeps[lineage[-1]].like) is not None:
            place = ("systems", lineage[-1], "like")
            if parent not in self.sweeps:
                raise self.document.error(self.unknown(parent), place)
            if parent in lineage:
                raise self.document.error(circle([*lineage, parent]), place)
            lineage.append(parent)
        return lineage

    def _kind(self, lineage: list[str]) -> str:
        for name in lineage:
            if (kind := self.sweeps[name].kind) and kind in self._kinds:
                return kind
            if kind is not None:
                raise self.document.error(
                    f"There is no kind '{kind}'. {suggestion(kind, self._kinds)}", ("systems", name, "kind")
                )
        raise self._missing_kind(lineage[0])

    def _missing_kind(self, name: str) -> InputError:
        message = f"A system needs `kind` or `like`. The kinds are {', '.join(self._kinds)}."
        if any(override[:2] == ("systems", name) for override in self.document.overrides):
            known = [other for other in self.sweeps if other != name]
            message = f"There is no system '{name}'. {suggestion(name, known)}"
        return self.document.error(message, ("systems", name, "kind"))

    def unknown(self, name: str, members: Sequence[str] = ()) -> str:
        return f"There is no system '{name}'. {suggestion(name, [*self.sweeps, *members])}"


def circle(names: list[str]) -> str:
    return f"This goes in a circle: {' -> '.join(names[names.index(names[-1]) :])}."
