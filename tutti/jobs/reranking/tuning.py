"""Fitting a reranker on lists with references, and the evidence for what it gains."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.files import write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import lower_is_better
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.features import load_with_features
from tutti.jobs.reranking.line_search import winners
from tutti.jobs.reranking.linear import pairwise_rank, regression
from tutti.jobs.reranking.mbr import weightings
from tutti.jobs.reranking.objective import Objective
from tutti.jobs.reranking.problem import Problem
from tutti.jobs.reranking.search import Restarts, search
from tutti.jobs.reranking.selection import expected_utility, linear_scores, prepared
from tutti.jobs.reranking.settings import TUNED, MbrSettings, StudyFile, TuneSettings, Weights
from tutti.jobs.work import SUMMARY, Work

DECODER = re.compile(r"score|logprob|length|per_token|rank|truncated|member\d+(_per_token)?")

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
    study: StudyFile,
) -> None:
    """Writes `weights.json` and `summary.json`."""
    weights, summary = fit_weights(
        load_with_features(lists, features),
        [read_lines(path) for path in references],
        settings,
        metric,
        Restarts(Path(study.path)),
        lambda done, total: work.progress(done, total, "fits"),
    )
    for trial, score in improvements(summary):
        work.log(trial, **{f"dev_{settings.metric.replace('-', '_')}": score})
    write_json(work.folder / TUNED, weights.model_dump())
    write_json(work.folder / SUMMARY, summary)


def tune_mbr(
    work: Work, *, lists: Path, references: tuple[Path, ...], settings: MbrSettings, metric: MetricSettings
) -> None:
    """Writes `weights.json` and `summary.json`."""
    weights, summary = choose_weighting(NBest.load(lists), [read_lines(path) for path in references], settings, metric)
    write_json(work.folder / TUNED, weights.model_dump())
    write_json(work.folder / SUMMARY, summary)


def fit_weights(
    lists: NBest,
    references: Sequence[Sequence[str]],
    settings: TuneSettings,
    metric: MetricSettings,
    study: Restarts,
    progress: Progress = lambda done, total: None,
) -> tuple[Weights, Summary]:
    lists, objective = prepared(lists).joined(), Objective(settings.metric, metric)
    problem = Problem.of(lists, objective.statistics(lists, references), objective)
    weights, history = fit(problem, settings, study)
    held_out = cross_validate(problem, settings, study, progress)
    summary = describe_lists(problem) | {
        "method": settings.method,
        "tuned": objective.score(problem.statistics[problem.choices(weights)]),
        "cross_validated": None if held_out is None else objective.score(problem.statistics[held_out]),
        "features": describe_features(problem, weights),
        "unused": [name for name in lists.features if name not in problem.names],
        "trials": [round(objective.sign * quality, 4) for quality in history],
    }
    return Weights(weights=problem.named(weights), metric=metric), summary


def fit(problem: Problem, settings: TuneSettings, study: Restarts) -> tuple[Floats, list[float]]:
    """The weights, and the quality of each trial if the method has trials."""
    if len(problem) == len(problem.features):  # No list offers a choice.
        return problem.start, []
    match settings.method:
        case "optuna":
            return search(problem, settings, study)
        case "regression":
            return regression(problem), []
        case "pairwise":
            return pairwise_rank(problem, settings.top, settings.bottom), []


def cross_validate(problem: Problem, settings: TuneSettings, study: Restarts, progress: Progress) -> Indices | None:
    """For each list, the row chosen by weights that never saw it."""
    count = min(settings.folds, len(problem))
    if count < 2:
        return None
    folds = np.random.default_rng(settings.seed).permutation(len(problem)) % count
    rows = np.empty(len(problem), np.int64)
    for fold in range(count):
        progress(fold + 1, count + 1)
        weights, _ = fit(problem.subset(np.flatnonzero(folds != fold)), settings, study)
        rows[folds == fold] = problem.choices(weights)[folds == fold]
    return rows


def choose_weighting(
    lists: NBest, references: Sequence[Sequence[str]], settings: MbrSettings, metric: MetricSettings
) -> tuple[Weights, Summary]:
    """The weighting whose choices have the best corpus score, in the utility's own metric."""
    lists, objective = prepared(lists).joined(), Objective(settings.utility, metric)
    tried, statistics = weightings(settings, lists), objective.statistics(lists, references)
    columns = np.column_stack([linear_scores(lists, weights) for weights in tried.values()])
    expected = expected_utility(lists, columns, settings.utility, metric)
    scores = [objective.score(statistics[winners(column, lists.offsets)]) for column in expected.T.copy()]
    best = int(np.argmax(objective.sign * np.array(scores)))
    trials = [{"weighting": w, "temperature": t, "score": score} for (w, t), score in zip(tried, scores, strict=True)]
    summary = describe_lists(Problem.of(lists, statistics, objective)) | {
        "method": "mbr",
        "tuned": scores[best],
        "weighting": trials[best]["weighting"],
        "temperature": trials[best]["temperature"],
        "weightings": trials,
    }
    return Weights(weights=list(tried.values())[best], utility=settings.utility, metric=metric), summary


def describe_lists(problem: Problem) -> Summary:
    """What the lists hold before any reranking. `kth_best[k - 1]` takes each sentence's k-th best candidate."""
    starts, sizes, score = problem.offsets[:-1], np.diff(problem.offsets), problem.objective.score
    curve = [score(problem.statistics[problem.by_gain[starts + np.minimum(k, sizes - 1)]]) for k in range(sizes.max())]
    return {
        "metric": problem.objective.target,
        "sentences": len(problem),
        "candidates": len(problem.features),
        "first": score(problem.statistics[starts]),
        "oracle": curve[0],
        "kth_best": curve,
    }


def describe_features(problem: Problem, weights: Floats) -> dict[str, Any]:
    """For each feature: the quality lost without it, and its columns' weights for one standard deviation."""
    groups = np.array(["decoder" if DECODER.fullmatch(name) else name.partition(".")[0] for name in problem.names])
    return {
        group: {
            "contribution": problem.quality(weights) - problem.quality(weights * (groups != group)),
            "weights": {problem.names[index]: weights[index].item() for index in np.flatnonzero(groups == group)},
        }
        for group in dict.fromkeys(groups.tolist())
    }


def improvements(summary: Summary) -> list[tuple[int, float]]:
    """The trials that beat all before them, with their scores."""
    sign = -1 if lower_is_better(summary["metric"]) else 1
    best: list[tuple[int, float]] = []
    for trial, score in enumerate(summary["trials"], 1):
        if not best or sign * score > sign * best[-1][1]:
            best.append((trial, score))
    return best
