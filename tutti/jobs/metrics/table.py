"""The one table of metrics, which settings, tuning, reports and the commands all read.

It imports no metric until one is asked for, so planning and `--help` can read it at no cost.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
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

# The types of settings and of options. pydantic and typer take their choices from them.
if TYPE_CHECKING:
    MetricName = str
    TunableName = str
    TargetName = str
else:
    MetricName = Literal[tuple(METRICS)]
    TunableName = Literal[TUNABLE]
    TargetName = Literal[tuple(TARGETS)]


def metric(name: MetricName, settings: "MetricSettings") -> "Metric":
    implementation: type[Metric] = resolve_name(METRICS[name].implementation)
    return implementation(settings)


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else OTHER_TITLES[name]


def metric_key(name: str) -> str:
    """The name as MLflow accepts it in a key."""
    return name.replace("+", "p")


def lower_is_better(name: str) -> bool:
    """For a metric, a tuning target or `logprob`. A weighted sum goes the way of its first metric."""
    first = next(iter(TARGETS.get(name, [name])))
    return first in METRICS and not METRICS[first].higher_is_better
