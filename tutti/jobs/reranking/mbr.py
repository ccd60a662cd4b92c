"""How much each candidate's opinion counts in minimum Bayes risk, chosen on dev.

With p(y | x) as the model gives it, short candidates outweigh all others and MBR falls below the beam's own choice.
"""

import numpy as np

from tutti.jobs.errors import InputError
from tutti.jobs.metrics.base import Metric
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import METRICS
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns
from tutti.jobs.reranking.names import feature_position
from tutti.jobs.reranking.selection import expectation, linear_scores, prepared
from tutti.jobs.reranking.settings import MbrSettings, Weighting, WeightingSettings
from tutti.jobs.reranking.weights import Weights

WEIGHTINGS: dict[Weighting, tuple[tuple[str, ...], tuple[float, ...]]] = {
    "rank": (("rank",), (2, 4, 1, 0.5, 0.1)),
    "per-token": (("per_token",), (0.1, 0.2, 0.5, 1, 0.05, 0.02)),
    "logprob": (("logprob", "score"), (2, 5, 10, 1)),
    "uniform": ((), (1,)),
}
"""The columns that each may rest on, and the temperatures that `auto` tries. Without a dev set, the first is taken."""


def weightings(settings: WeightingSettings, lists: NBest) -> dict[tuple[Weighting, float], dict[str, float]]:
    """For each weighting and temperature that the settings and the `prepared` lists allow, the weights of columns."""
    found = {}
    for weighting, (columns, temperatures) in WEIGHTINGS.items():
        present = [name for name in columns if name in lists.features][:1]
        if settings.weighting in ("auto", weighting) and (present or not columns):
            for temperature in temperatures if settings.temperature == "auto" else [settings.temperature]:
                found[weighting, temperature] = dict.fromkeys(present, 1 / temperature)
    if not found:
        raise InputError(f"These candidates lack the scores for weighting '{settings.weighting}'. Use rank or uniform.")
    return found


def expected_utilities(lists: NBest, settings: WeightingSettings, measure: Metric) -> Columns:
    """A column for each of `weightings`."""
    tried = weightings(settings, ready := prepared(lists))
    log_weights = np.column_stack([linear_scores(ready, weights) for weights in tried.values()])
    return dict(zip(map(column_name, tried), expectation(ready, log_weights, measure).T.copy(), strict=True))


def column_name(weighting: tuple[Weighting, float]) -> str:
    return "{}_{:g}".format(*weighting)


def choices(settings: MbrSettings, lists: NBest, metric: MetricSettings) -> dict[tuple[Weighting, float], Weights]:
    """What selects by each of `weightings`.

    A neural utility is too slow to compute again, so the lists hold its `expected_utilities` as their first feature.
    """
    return {
        key: Weights(weights=weights, utility=settings.utility, metric=metric)
        if settings.utility in METRICS
        else Weights(weights={f"{feature_position(0)}.{column_name(key)}": 1}, metric=metric)
        for key, weights in weightings(settings, lists).items()
    }
