"""Fitting a reranker on lists with references, and the evidence for what it gains."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.files import checksum, read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import METRICS, metric_key, metric_sign
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import load_with_features
from tutti.jobs.reranking.line_search import winners
from tutti.jobs.reranking.linear import pairwise_rank, regression
from tutti.jobs.reranking.mbr import choices
from tutti.jobs.reranking.names import feature_of, feature_position
from tutti.jobs.reranking.restarts import SavedRestarts
from tutti.jobs.reranking.search import search
from tutti.jobs.reranking.selection import expected_utility, linear_scores, prepared, sparse_columns
from tutti.jobs.reranking.settings import TUNED, EarlierStudies, MbrSettings, TuneSettings
from tutti.jobs.reranking.tuning_set import TuningSet
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.reranking.wordiness import stretch_towards
from tutti.jobs.work import SUMMARY, Work

Summary = dict[str, Any]
Progress = Callable[[int, int], None]


def tune(
    work: Work,
    *,
    lists: Path,
    features: tuple[Path, ...],
    references: tuple[Path, ...],
    settings: TuneSettings,
    metric: MetricSettings,
    study: EarlierStudies,
    selections: dict[str, Path],
    corpus: Path | None = None,
    costly: tuple[int, ...] = (),
) -> None:
    """Writes `weights.json`, `summary.json`, and Optuna's study under a name that the inputs' bytes decide.

    `selections` say which members of an ensemble take part. That is passed on, since their columns are named by it.
    With a `corpus`, the weights aim at its wordiness and not at that of the references.
    `costly` are the places of the features that the fast mode spares.
    """
    inputs = repr([*map(checksum, [lists, *features, *references]), settings.metric, settings.seed])
    name = f"study-{xxh3_64_hexdigest(inputs.encode())}.json"
    candidates, lines = load_with_features(lists, features), [read_lines(path) for path in references]
    weights, summary = fit_weights(
        candidates,
        lines,
        settings,
        metric,
        SavedRestarts(work.folder / name, Path(study.steps).glob(f"*/{name}")),
        lambda done, total: work.progress(done, total, "fits"),
        stretch_towards(corpus, candidates.top(1).joined().sources, lines, metric) if corpus else 1.0,
        costly,
    )
    for trial, score in improvements(summary):
        work.log(trial, **{f"dev_{metric_key(settings.metric).replace('-', '_')}": score})
    selected = {"selected_members": {system: read_json(path)["members"] for system, path in selections.items()}}
    write_json(work.folder / TUNED, weights.model_dump() | selected)
    write_json(work.folder / SUMMARY, summary | selected)


def tune_mbr(
    work: Work,
    *,
    lists: Path,
    references: tuple[Path, ...],
    settings: MbrSettings,
    metric: MetricSettings,
    features: tuple[Path, ...] = (),
) -> None:
    """Writes `weights.json` and `summary.json`."""
    weights, summary = choose_weighting(
        load_with_features(lists, features) if features else NBest.load(lists),
        [read_lines(path) for path in references],
        settings,
        metric,
    )
    write_json(work.folder / TUNED, weights.model_dump())
    write_json(work.folder / SUMMARY, summary)


def fit_weights(
    lists: NBest,
    references: Sequence[Sequence[str]],
    settings: TuneSettings,
    metric: MetricSettings,
    study: SavedRestarts,
    progress: Progress = lambda done, total: None,
    stretch: float = 1.0,
    costly: Collection[int] = (),
) -> tuple[Weights, Summary]:
    sparse, lists, measure = sparse_columns(lists), prepared(lists), TuningMetric(settings.metric, metric)
    dev = TuningSet.of(lists, references, measure)
    stretched = replace(dev, measure=TuningMetric(settings.metric, metric, stretch))
    weights, history = fit(stretched, settings, study)
    held_out = cross_validate(stretched, settings, study, progress)
    summary = describe_lists(dev) | {
        "method": settings.method,
        "stretch": stretch,
        "tuned": dev.score(winners(linear_scores(lists, dev.named(weights)), lists.offsets)),
        "cross_validated": None if held_out is None else dev.score(held_out),
        "features": describe_features(stretched, weights),
        "unused": [name for name in lists.features if name not in dev.names],
        "trials": [round(measure.sign * quality, 4) for quality in history],
    }
    rough = rough_weights(dev, weights, costly) if costly else None
    return Weights(weights=dev.named(weights), rough=rough, metric=metric, sparse=sparse), summary


def fit(dev: TuningSet, settings: TuneSettings, study: SavedRestarts) -> tuple[Floats, list[float]]:
    """The weights, and the quality of each trial if the method has trials."""
    if len(dev.offsets) > len(dev.features):  # No list offers a choice.
        return dev.start, []
    match settings.method:
        case "optuna":
            return search(dev, settings, study)
        case "regression":
            return regression(dev), []
        case "pairwise":
            return pairwise_rank(dev, settings.top, settings.bottom), []


def rough_weights(dev: TuningSet, weights: Floats, costly: Collection[int]) -> dict[str, float]:
    """For the fast mode: those of the cheap columns that come nearest to the whole score.

    Their own tuned weights would not do, since these partly cancel what the costly columns say.
    """
    dear = set(map(feature_position, costly))
    cheap = np.array([feature_of(name) not in dear for name in dev.names], np.bool_)
    rough = np.zeros(len(weights))
    rough[cheap] = np.linalg.lstsq(dev.features[:, cheap], dev.features @ weights, rcond=1e-4)[0]
    return {name: weight for name, weight in dev.named(rough).items() if weight}


def cross_validate(dev: TuningSet, settings: TuneSettings, study: SavedRestarts, progress: Progress) -> Indices | None:
    """For each list, the row chosen by weights that never saw its line."""
    count = min(settings.folds, len(dev))
    if count < 2:
        return None
    folds = np.random.default_rng(settings.seed).permutation(len(dev)) % count
    list_folds = np.repeat(folds, np.diff(dev.lines))
    rows = np.empty(len(list_folds), np.int64)
    for fold in range(count):
        progress(fold + 1, count + 1)
        weights, _ = fit(dev.subset(np.flatnonzero(folds != fold)), settings, study)
        rows[list_folds == fold] = dev.choices(weights)[list_folds == fold]
    return rows


def choose_weighting(
    lists: NBest, references: Sequence[Sequence[str]], settings: MbrSettings, metric: MetricSettings
) -> tuple[Weights, Summary]:
    """The weighting whose choices have the best corpus score, in the utility's own metric."""
    lists, measure = prepared(lists), TuningMetric(settings.utility, metric)
    tried, dev = choices(settings, lists, metric), TuningSet.of(lists, references, measure)
    expected = np.column_stack([linear_scores(lists, choice.weights) for choice in tried.values()])
    if settings.utility in METRICS:
        expected = expected_utility(lists, expected, settings.utility, metric)
    scores = [dev.score(winners(column, lists.offsets)) for column in expected.T.copy()]
    best = int(np.argmax(measure.sign * np.array(scores)))
    trials = [{"weighting": w, "temperature": t, "score": score} for (w, t), score in zip(tried, scores, strict=True)]
    summary = describe_lists(dev) | {
        "method": "mbr",
        "tuned": scores[best],
        "weighting": trials[best]["weighting"],
        "temperature": trials[best]["temperature"],
        "weightings": trials,
    }
    return list(tried.values())[best], summary


def describe_lists(dev: TuningSet) -> Summary:
    """What the lists hold before any reranking. `kth_best[k - 1]` takes each sentence's k-th best candidate."""
    starts, sizes = dev.offsets[:-1], np.diff(dev.offsets)
    curve = [dev.score(dev.by_gain[starts + np.minimum(k, sizes - 1)]) for k in range(sizes.max())]
    return {
        "metric": dev.measure.target,
        "sentences": len(dev),
        "candidates": len(dev.features),
        "first": dev.score(starts),
        "oracle": curve[0],
        "kth_best": curve,
    }


def describe_features(dev: TuningSet, weights: Floats) -> dict[str, Any]:
    """For each feature: the quality lost without it, and its columns' weights for one standard deviation."""
    groups = np.array([feature_of(name) for name in dev.names])
    return {
        group: {
            "contribution": dev.quality(weights) - dev.quality(weights * (groups != group)),
            "weights": {dev.names[index]: weights[index].item() for index in np.flatnonzero(groups == group)},
        }
        for group in dict.fromkeys(groups.tolist())
    }


def improvements(summary: Summary) -> list[tuple[int, float]]:
    """The trials that beat all before them, with their scores."""
    sign = metric_sign(summary["metric"])
    best: list[tuple[int, float]] = []
    for trial, score in enumerate(summary["trials"], 1):
        if not best or sign * score > sign * best[-1][1]:
            best.append((trial, score))
    return best
