"""What reranking gains on Multi30k, what a trial costs, and whether the search matches Moses' MERT."""

import sys
from functools import partial

import sacrebleu

from benchmarks.harness import data, seconds
from benchmarks.lists import FEATURE_NAMES, GERMAN, multi30k_lists, references
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.formats import read_nbest
from tutti.jobs.reranking.objective import Objective
from tutti.jobs.reranking.problem import Problem
from tutti.jobs.reranking.search import Restarts, search
from tutti.jobs.reranking.selection import prepared, reranked
from tutti.jobs.reranking.settings import MbrSettings, TuneSettings
from tutti.jobs.reranking.tuning import choose_weighting, fit_weights


def main(arguments: list[str]) -> dict[str, float]:
    dev, test = (multi30k_lists(part, FEATURE_NAMES) for part in ("dev", "test"))
    return gains(dev, test) | trial_cost(dev) | {"moses": moses_bleu()}


def gains(dev: NBest, test: NBest) -> dict[str, float]:
    """Every method is fitted on dev. `gain` is that of the method with the best cross-validated dev score."""
    fits = {
        method: fit_weights(dev, references("dev"), TuneSettings(method=method), GERMAN, Restarts())
        for method in ("regression", "pairwise", "optuna")
    }
    chosen = max(fits, key=lambda method: fits[method][1]["cross_validated"])
    fits["mbr"] = choose_weighting(dev, references("dev"), MbrSettings(), GERMAN)
    objective = Objective("bleu", GERMAN)
    oracle = test.ranked(objective.sentence(objective.statistics(test, references("test"))))
    figures = {"first": bleu_on_test(test), "oracle": bleu_on_test(oracle)}
    print(
        f"Dev: first candidates {fits['mbr'][1]['first']:.2f}, oracle {fits['mbr'][1]['oracle']:.2f}", file=sys.stderr
    )
    for method, (weights, summary) in fits.items():
        figures[method] = bleu_on_test(reranked(test, weights))
        held_out = f", cross-validated {summary['cross_validated']:.2f}" if "cross_validated" in summary else ""
        print(f"{method}: dev {summary['tuned']:.2f}{held_out}, test {figures[method]:.2f}", file=sys.stderr)
    print(f"Chosen on dev: {chosen}", file=sys.stderr)
    return figures | {"gain": figures[chosen] - figures["first"]}


def bleu_on_test(lists: NBest) -> float:
    return sacrebleu.corpus_bleu(lists.translations(), references("test")).score


def trial_cost(dev: NBest) -> dict[str, float]:
    """A whole search on 1,000 lists, with its sampler and line searches, divided by its trials."""
    lists, lines = prepared(dev).joined().slice(0, 1000), [references("dev")[0][:1000]]
    objective, settings, translations = Objective("bleu", GERMAN), TuneSettings(), lists.translations()
    problem = Problem.of(lists, objective.statistics(lists, lines), objective)
    trial = seconds(lambda: search(problem, settings, Restarts())) / settings.trials
    corpus = seconds(partial(sacrebleu.corpus_bleu, translations, lines), repeats=5)
    return {"trial_ms": 1000 * trial, "sacrebleu_ms": 1000 * corpus, "trials_per_sacrebleu": corpus / trial}


def moses_bleu() -> float:
    """On Moses' sample list, with its own features alone. Moses' MERT reaches 37.90."""
    folder = data("nbest/moses")
    lists, lines = read_nbest(folder / "run1.NBEST.out.gz"), [read_lines(folder / f"reference.{n}") for n in range(3)]
    metric = MetricSettings(language="en", tokenize="none")
    weights, _ = fit_weights(lists, lines, TuneSettings(average=False, folds=0), metric, Restarts())
    return sacrebleu.corpus_bleu(reranked(lists, weights).translations(), lines, tokenize="none", force=True).score
