"""The one table of metrics, which settings, tuning, reports and the commands all read.

A name that it does not list is that of a neural metric, which the user has named. It imports no metric until one is
asked for, so planning and `--help` can read it at no cost.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any

from tutti.jobs.errors import suggestion

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, ValidationInfo

    from tutti.jobs.metrics.base import Metric
    from tutti.jobs.metrics.settings import MetricSettings


@dataclass(frozen=True)
class Entry:
    title: str
    implementation: str
    """A `Metric`, as `module:class`."""
    higher_is_better: bool = True
    scale: float = 100
    """About the distance from a useless translation to a perfect one."""
    tunable: bool = True
    """Whether reranking, MBR, a search and `compare` can judge by it."""
    reported: bool = True
    """Whether reports give it a column and a significance test."""


METRICS = {
    "bleu": Entry("BLEU", "tutti.jobs.metrics.bleu:Bleu"),
    "ter": Entry("TER", "tutti.jobs.metrics.ter:Ter", higher_is_better=False),
    "chrf": Entry("chrF", "tutti.jobs.metrics.chrf:Chrf"),
    "nist": Entry("NIST", "tutti.jobs.metrics.nist:Nist", scale=10, tunable=False, reported=False),
    "chrf++": Entry("chrF++", "tutti.jobs.metrics.chrf:ChrfPlusPlus"),
}

TUNABLE = tuple(name for name, entry in METRICS.items() if entry.tunable)
REPORTED = tuple(name for name, entry in METRICS.items() if entry.reported)

TARGETS = {name: {name: 1.0} for name in TUNABLE} | {"ter-bleu": {"ter": 0.5, "bleu": -0.5}}
"""What a reranker can be tuned for, each a weighted sum of metrics."""
OTHER_TITLES = {"ter-bleu": "(TER - BLEU) / 2", "logprob": "Log probability"}


NEURAL_NAME = re.compile(r"[A-Za-z][\w-]{0,29}", re.ASCII)
PLUS = re.compile(r"\+(?=\s*(?!_)[\w.])")
"""Between two terms of a mix, and not at the end of `chrf++` or within `chrf++_margin`."""
TERM = re.compile(r"\s*(?:(\d+\.?\d*|\.\d+)\s*\*)?\s*(.*?)\s*", re.DOTALL)


@dataclass(frozen=True)
class _Known:
    """Makes a setting take one of `names`, or of the neural metrics in the validation's `context["neural"]`."""

    names: tuple[str, ...]
    mixes: bool = False

    def check(self, value: str, neural: Collection[str]) -> str:
        if value in self.names:
            return value
        parts = terms(value) if self.mixes else {value: 1.0}
        known = [*(self.names if value in parts else TUNABLE), *neural]
        for name, weight in parts.items():
            if name not in known:
                raise ValueError(f"There is no metric '{name}' for this. {suggestion(name.lower(), known)}")
            if not weight:
                raise ValueError(f"The weight of '{name}' must be above zero.")
        return value

    def __get_pydantic_core_schema__(self, source: Any, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic_core.core_schema import with_info_after_validator_function

        return with_info_after_validator_function(
            lambda value, info: self.check(value, neural_names(info)), handler(source)
        )

    def __get_pydantic_json_schema__(self, schema: Any, handler: "GetJsonSchemaHandler") -> dict[str, Any]:
        other = "a neural metric, a mix such as `comet+bleu`" if self.mixes else "a neural metric"
        return {"anyOf": [{"enum": list(self.names)}, {"type": "string", "$comment": other}]}


MetricName = Annotated[str, _Known(tuple(METRICS))]
TunableName = Annotated[str, _Known(TUNABLE)]
TargetName = Annotated[str, _Known(tuple(TARGETS), mixes=True)]


def neural_names(info: "ValidationInfo") -> Collection[str]:
    names: Collection[str] = (info.context or {}).get("neural", ())
    return names


def entry(name: MetricName) -> Entry:
    return METRICS.get(name) or Entry(name, "tutti.jobs.metrics.neural.metric:NeuralMetric")


def metric(name: MetricName, settings: "MetricSettings") -> "Metric":
    implementation: Any = resolve_name(entry(name).implementation)
    measure: Metric = implementation(settings if name in METRICS else settings.neural.get(name))
    return measure


def terms(target: TargetName) -> dict[str, float]:
    """A target as a weighted sum of metrics. In a mix such as `comet+0.5*ter`, higher is better, so TER is negated."""
    if target in TARGETS:
        return TARGETS[target]
    found: dict[str, float] = {}
    for weight, name in (match.groups() for part in PLUS.split(target) if (match := TERM.fullmatch(part))):
        found[name] = found.get(name, 0) + float(weight or 1) * (1 if entry(name).higher_is_better else -1)
    return found


def metric_title(name: str) -> str:
    if name in OTHER_TITLES or not _is_mix(name):
        return OTHER_TITLES.get(name) or entry(name).title
    parts = (
        f"{'+' if weight > 0 else '-'} {f'{abs(weight):g} ' * (abs(weight) != 1)}{entry(one).title}"
        for one, weight in terms(name).items()
    )
    return " ".join(parts).removeprefix("+ ")


def metric_key(name: str) -> str:
    """The name as MLflow accepts it in a key."""
    return "_".join(map(metric_key, terms(name))) if _is_mix(name) else name.replace("+", "p")


def lower_is_better(name: str) -> bool:
    """For a metric, a tuning target or `logprob`. One of `TARGETS` goes the way of its first metric."""
    return not entry(next(iter(TARGETS.get(name, [name])))).higher_is_better


def metric_sign(name: str) -> int:
    """Times this, a higher score is a better one."""
    return -1 if lower_is_better(name) else 1


def _is_mix(name: str) -> bool:
    return name not in TARGETS and name not in terms(name)
