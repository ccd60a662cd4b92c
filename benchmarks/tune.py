"""What a tuning trial costs, and whether the search matches Moses' MERT."""

from functools import partial

import sacrebleu

from benchmarks.harness import data, seconds
from benchmarks.lists import FEATURE_NAMES, GERMAN, multi30k_lists, references
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.formats import read_nbest
from tutti.jobs.reranking.restarts import SavedRestarts
from tutti.jobs.reranking.search import search
from tutti.jobs.reranking.selection import prepared, reranked
from tutti.jobs.reranking.settings import TuneSettings
from tutti.jobs.reranking.tuning import fit_weights
from tutti.jobs.reranking.tuning_set import TuningSet


def main(arguments: list[str]) -> dict[str, float]:
    return trial_cost(multi30k_lists("dev", FEATURE_NAMES)) | {"moses": moses_bleu()}


def trial_cost(dev: NBest) -> dict[str, float]:
    """A whole search on 1,000 lists, with its sampler and line searches, divided by its trials."""
    lists, lines = prepared(dev).joined().slice(0, 1000), [references("dev")[0][:1000]]
    measure, settings, translations = TuningMetric("bleu", GERMAN), TuneSettings(), lists.translations()
    tuning_set = TuningSet.of(lists, lines, measure)
    trial = seconds(lambda: search(tuning_set, settings, SavedRestarts())) / settings.trials
    corpus = seconds(partial(sacrebleu.corpus_bleu, translations, lines), repeats=5)
    return {"trial_ms": 1000 * trial, "sacrebleu_ms": 1000 * corpus, "trials_per_sacrebleu": corpus / trial}


def moses_bleu() -> float:
    """On Moses' sample list, with its own features alone. Moses' MERT reaches 37.90."""
    folder = data("nbest/moses")
    lists, lines = read_nbest(folder / "run1.NBEST.out.gz"), [read_lines(folder / f"reference.{n}") for n in range(3)]
    metric = MetricSettings(language="en", tokenize="none")
    weights, _ = fit_weights(lists, lines, TuneSettings(average=False, folds=0), metric, SavedRestarts())
    return sacrebleu.corpus_bleu(reranked(lists, weights).translations(), lines, tokenize="none", force=True).score
