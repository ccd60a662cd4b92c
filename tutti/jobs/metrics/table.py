"""The metrics by name."""

from tutti.jobs.metrics.base import Metric
from tutti.jobs.metrics.bleu import Bleu
from tutti.jobs.metrics.chrf import Chrf
from tutti.jobs.metrics.nist import Nist
from tutti.jobs.metrics.settings import MetricName, MetricSettings
from tutti.jobs.metrics.ter import Ter

METRICS: dict[MetricName, type[Metric]] = {"bleu": Bleu, "ter": Ter, "chrf": Chrf, "nist": Nist}


def metric(name: MetricName, settings: MetricSettings) -> Metric:
    return METRICS[name](settings)
