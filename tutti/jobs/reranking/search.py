"""Optuna on the corpus score: restarts of CMA-ES from the lists' own ranking, polished by Och's line search."""

import math
from functools import partial
from itertools import pairwise
from operator import itemgetter

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from tutti.jobs.arrays import Floats
from tutti.jobs.reranking.line_search import best_step
from tutti.jobs.reranking.restarts import Restart, SavedRestarts
from tutti.jobs.reranking.settings import TuneSettings
from tutti.jobs.reranking.tuning_set import TuningSet

RESTART_TRIALS = 200
REACH = 1.5
"""How far a weight may move from the start, where the beam's own score has weight 1."""
SWEEPS = 3


def search(dev: TuningSet, settings: TuneSettings, study: SavedRestarts) -> tuple[Floats, list[float]]:
    """The weights, and the quality of each trial."""
    digest = f"{dev.digest()}-{optuna.__version__}"
    restarts, polished = [], 1 if settings.average else polish_count(dev)
    for number, done in enumerate(range(0, settings.trials, RESTART_TRIALS)):
        trials = min(RESTART_TRIALS, settings.trials - done)
        key = f"{digest}-{settings.seed}-{number}-{trials}-{polished}"
        rng = np.random.default_rng([settings.seed, number])
        restarts.append(study.restart(key, partial(restart, dev, trials, polished, rng)))
    points = [np.array(each.weights) for each in restarts]
    weights = np.mean(points, axis=0) if settings.average else max(points, key=dev.quality)
    return max(dev.start, weights, key=dev.quality), [q for each in restarts for q in each.qualities]


def polish_count(dev: TuningSet) -> int:
    """For the best point on dev. Few lists make a rugged surface, on which polishing is both cheap and needed."""
    return min(40, 2 + 50_000 // len(dev.features))


def restart(dev: TuningSet, trials: int, polished: int, rng: np.random.Generator) -> Restart:
    """Polishes the best trial of each stretch of the run. The best overall would all lie on one peak."""
    points, qualities = run_trials(dev, trials, int(rng.integers(2**31)))
    stretches = np.array_split(np.arange(trials), min(polished, trials))
    best = [polish(dev, points[max(stretch, key=qualities.__getitem__)], rng) for stretch in stretches]
    return Restart(qualities=qualities, weights=max(best, key=dev.quality).tolist())


def run_trials(dev: TuningSet, trials: int, seed: int) -> tuple[list[Floats], list[float]]:
    """A trial is a step away from the start. CMA-ES begins in the middle of its box, which is no step at all."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    box: dict[str, BaseDistribution] = dict.fromkeys(dev.names, FloatDistribution(-REACH, REACH))
    size = 4 + int(3 * math.log(len(box)))  # The usual size of a generation, whose trials are scored together.
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.CmaEsSampler(seed=seed, popsize=size))
    study.enqueue_trial(dict.fromkeys(box, 0.0))
    points, qualities = list[Floats](), list[float]()
    # A generation's first trial goes alone: until it ends, Optuna would update the distribution for each other one too.
    for start, end in pairwise(sorted({0, *range(1, trials, size), *range(2, trials, size), trials})):
        asked = [study.ask(box) for _ in range(start, end)]
        points += [dev.start + itemgetter(*box)(trial.params) for trial in asked]
        qualities += dev.qualities(np.array(points[start:]))
        for trial in asked:
            study.tell(trial, qualities[trial.number])
    return points, qualities


def polish(dev: TuningSet, weights: Floats, rng: np.random.Generator) -> Floats:
    """Exact line searches along each feature and as many random directions, until none gains."""
    scores, size = dev.features @ weights, len(weights)
    quality = dev.quality_by(scores)
    for _ in range(SWEEPS):
        before = quality
        directions = np.vstack([rng.permutation(np.eye(size)), rng.normal(size=(size, size)) / np.sqrt(size)])
        for direction, slopes in zip(directions, directions @ dev.features.T, strict=True):
            step = best_step(scores, slopes, dev.offsets, dev.additive_statistics, dev.measure.corpus)
            if (reached := dev.quality_by(moved := scores + step * slopes)) >= quality:
                weights, scores, quality = weights + step * direction, moved, reached
        if quality == before:
            break
    return weights / float(scores.std() or 1)  # Scale changes no choice, but it would skew an average.
