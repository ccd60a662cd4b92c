"""What every kind of system has in common: its entry in the file, and what planning makes of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from tutti.jobs.models.pretrained.tasks import Family
from tutti.jobs.reranking.specs import FeatureSpec
from tutti.jobs.settings import Settings, paths_in
from tutti.jobs.systems.specs import SystemSpec
from tutti.orchestrator.planning.graph import Job, Resources

if TYPE_CHECKING:
    from tutti.jobs.metrics.settings import MetricSettings
    from tutti.orchestrator.planning.graph import Graph
    from tutti.orchestrator.planning.kinds.data import Data
    from tutti.orchestrator.planning.neural import NeuralMetrics


class Entry(Settings):
    """A system as the file gives it. A kind's entry is its job's settings plus the names that it refers to."""

    resources: Resources = Resources()
    """What its steps hold while they run."""

    def only[S: Settings](self, settings: type[S]) -> S:
        """The job's own settings, without the names and resources, which must stay out of keys."""
        names = settings.model_fields
        values = {name: getattr(self, name) for name in names}
        return cast(S, settings.model_construct(self.model_fields_set & set(names), **values))


@dataclass(frozen=True)
class Foreign:
    """What is known of a member that began as a pretrained model."""

    family: Family
    vocabulary: str
    """A digest of its tokens."""
    lora: int | None = None
    """The rank of its adapter."""


@dataclass(frozen=True)
class PlannedMember:
    """What is known of a neural model before it is trained."""

    folder: Path
    vocabulary: Path
    settings: Any
    """Those of the training run that it comes from."""
    corpora: tuple[str, ...]
    has_checkpoints: bool = False
    learnt: tuple[str, ...] = ()
    """The corpora that it and the members that it continues were trained on here."""
    dev: str = "dev"
    """The set on which its weights were chosen."""
    foreign: Foreign | None = None
    gigabytes: float = 0.0
    """Of its weights in float32, where that is known."""


@dataclass(frozen=True)
class Product:
    """What a kind's planner makes of an entry. Each part is None where the kind has no such thing."""

    steps: tuple[Path, ...] = ()
    """The folders of the steps that build it, whose curves, notes and summaries are its own."""
    decode: Callable[[Path, int], Path] | None = None
    """Given a text and a count, plans a folder with `translations.txt` and, above a count of one, `nbest.parquet`."""
    translator: SystemSpec | None = None
    """The spec that `tutti translate` loads."""
    feature: FeatureSpec | None = None
    """The spec that scores candidates for a reranker."""
    member: PlannedMember | None = None
    member_names: tuple[str, ...] = ()
    """For an ensemble, what its members are called."""
    reverse: bool = False
    """Whether it translates from the target language into the source language."""
    tuned_on: str | None = None
    """The set on which its weights were fitted, where its score is optimistic."""
    feature_names: dict[str, str] = field(default_factory=dict)
    """The names of what a reranker's steps know only by position."""


@dataclass
class PlannedSystem:
    name: str
    kind: str
    entry: Entry
    product: Product
    parents: tuple[str, ...]
    """The systems that it uses. The first is the one that it sets out to improve."""
    group: str
    """The name in the file, which a grid's members and a search's trials share."""
    point: dict[str, Any]
    """The settings that tell it from the others of its group."""
    sets: dict[str, tuple[Path, Path | None]] = field(default_factory=dict)
    """For each set, the folders of its translations and of its score."""
    reverse_sets: dict[str, tuple[Path, Path | None]] = field(default_factory=dict)
    """The same for a target-to-source system, which translates the first reference."""
    objective: Path | None = None
    """For a search's trial, the folder whose summary judges it."""
    favours: list[str] = field(default_factory=list)
    """The neural metrics that it, or a system that it rests on, was tuned, selected or decoded with."""

    @property
    def dev(self) -> str:
        """The set by which a search judges it."""
        return self.product.member.dev if self.product.member else getattr(self.entry, "dev", None) or "dev"

    def paths(self) -> list[Path]:
        """All that must be in the store for it to be complete."""
        product = self.product
        return paths_in(
            [product.steps, product.translator, product.feature, self.sets, self.reverse_sets, self.objective]
        )


class Context(Protocol):
    """What a kind's planner is given. It raises `InputError` for what it refuses, and the file and line are added."""

    name: str
    graph: "Graph"
    data: "Data"
    metric: "MetricSettings"
    folder: Path
    """That of the experiments file."""
    dev: str | None
    """The dev set that the entry names as its own."""
    neural: "NeuralMetrics"

    def metric_for(self, target: str) -> "MetricSettings":
        """`metric`, with the neural metrics in a target that this system pursues. Reports mark it in their columns."""

    def add(self, job: Job, action: str = "", /, *, cost: float = 1.0, **arguments: Any) -> Path:
        """`Graph.add`, with this system's resources, and its name before `action` as the label."""

    def systems(self, names: Sequence[str], key: str) -> list[PlannedSystem]:
        """The systems that the setting `key` names, with a grid standing for its members. They become parents."""

    def is_system(self, name: str) -> bool: ...

    def refusal(self, key: str, message: str) -> Exception:
        """An error that points at the line of the setting `key`."""

    def decoding(self, translator: SystemSpec) -> Callable[[Path, int], Path]:
        """`Product.decode` for a spec that is simply run on the text, in shards."""

    def describe(self, text: Path) -> str:
        """A short name for a text, for labels: its set's name, if it has one."""


@dataclass(frozen=True)
class Kind:
    entry: type[Entry]
    plan: Callable[[Context, Any], Product]
    for_each: str | None = None
    """A setting that names one system. Given a grid or a list, the kind is applied to each."""
