from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import sacrebleu

from tests.support.lists import corrupted
from tutti.jobs.errors import InputError
from tutti.jobs.metrics.neural.recognition import recognise
from tutti.jobs.metrics.neural.specs import NeuralSettings
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking import search, tuning_set
from tutti.jobs.reranking.linear import pairs
from tutti.jobs.reranking.restarts import SavedRestarts
from tutti.jobs.reranking.selection import prepared, reranked
from tutti.jobs.reranking.settings import MbrSettings, TuneSettings
from tutti.jobs.reranking.split_lines import SplitLines
from tutti.jobs.reranking.tuning import choose_weighting, fit_weights
from tutti.jobs.reranking.tuning_set import TuningSet
from tutti.jobs.reranking.weights import Weights

ENGLISH = MetricSettings(language="en")
METHODS = ["optuna", "regression", "pairwise"]


@pytest.fixture(autouse=True)
def short_restarts(monkeypatch):
    monkeypatch.setattr(search, "RESTART_TRIALS", 20)


def tuned(lists, references, study=None, **settings):
    return fit_weights(
        lists, references, TuneSettings(**{"trials": 40, "folds": 0} | settings), ENGLISH, SavedRestarts(study)
    )


def bleu(lists, references):
    return sacrebleu.corpus_bleu(lists.translations(), references).score


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_feature_that_helps_on_new_text(method):
    weights, summary = tuned(*corrupted(sentences=100), method=method)
    test, references = corrupted(seed=1)
    assert bleu(reranked(test, weights), references) > bleu(test, references) + 8
    assert max(summary["features"], key=lambda name: summary["features"][name]["contribution"]) == "good"


@pytest.mark.parametrize("target", ["bleu", "ter", "chrf", "ter-bleu"])
def test_the_reported_scores_are_sacrebleus(target):
    def score(lists):
        scores = [getattr(sacrebleu, f"corpus_{name}")(lists.translations(), references) for name in target.split("-")]
        return scores[0].score if len(scores) == 1 else (scores[0].score - scores[1].score) / 2

    lists, [reference] = corrupted(sentences=15)
    references = [reference, [line.replace("w1", "w6") for line in reference]]
    weights, summary = tuned(lists, references, metric=target)
    assert summary["first"] == pytest.approx(score(lists))
    assert summary["tuned"] == pytest.approx(score(reranked(lists, weights)))
    sign = -1 if "ter" in target else 1
    assert (
        sign * summary["oracle"] >= sign * summary["tuned"] > sign * summary["first"] > sign * summary["kth_best"][-1]
    )


@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_optuna_starts_from_the_lists_own_ranking_and_never_ends_below_it(seed, average):
    """The lists are in the oracle's order, which their score does not tell."""
    lists, references = corrupted(sentences=10, seed=seed)
    measure = TuningMetric("bleu", ENGLISH)
    lists = lists.ranked(TuningSet.of(lists, references, measure).gains)
    weights, summary = tuned(lists, references, average=average)
    assert summary["trials"][0] == pytest.approx(summary["first"], abs=1e-4)
    assert bleu(reranked(lists, weights), references) >= bleu(lists, references)


def test_a_continued_study_ends_as_a_fresh_one(tmp_path, monkeypatch):
    lists, references = corrupted()
    fresh = tuned(lists, references, trials=60, folds=2)
    tuned(lists, references, tmp_path / "study", trials=30, folds=2)
    run_trials, budgets = search.run_trials, []
    monkeypatch.setattr(search, "run_trials", lambda *given: budgets.append(given[1]) or run_trials(*given))
    assert tuned(lists, references, tmp_path / "study", trials=60, folds=2) == fresh
    assert budgets == [20, 20] * 3


def test_a_study_of_other_lists_or_another_seed_is_not_used(tmp_path):
    first = tuned(*corrupted(), tmp_path / "study")
    assert tuned(*corrupted(seed=1), tmp_path / "study") == tuned(*corrupted(seed=1))
    assert tuned(*corrupted(), tmp_path / "study", seed=2) != first


def test_another_file_is_not_overwritten_by_a_study(tmp_path):
    (tmp_path / "notes").write_text("my notes")
    with pytest.raises(InputError, match="notes: This is not a tuning study"):
        SavedRestarts(tmp_path / "notes")


def test_cross_validation_sees_through_features_of_pure_noise():
    lists, references = corrupted(sentences=30)
    noise = np.random.default_rng(0).normal(size=(10, len(lists.texts)))
    lists = NBest.of(lists.lists()).with_features({f"noise{index}": row for index, row in enumerate(noise)})
    _, summary = tuned(lists, references, folds=4)
    assert summary["tuned"] > max(summary["first"], summary["cross_validated"]) + 2


@pytest.mark.parametrize("method", METHODS)
def test_awkward_lists(method):
    lists = NBest.of([["", "a b c d", "a b"], ["e"], ["", ""], ["x", "f g h i"]]).with_features(
        {
            "score": np.array([-np.inf, -1, -2, 0, np.nan, np.nan, -np.inf, -3]),
            "again": np.array([-np.inf, 0, -1, 1, 1, 1, -np.inf, -2]),
            "constant": np.full(8, 0.1),
            "by_list": np.array([1.1, 1.1, 1.1, 2, 3, 3, 4, 4]),
            "never": np.full(8, -np.inf),
        }
    )
    weights, summary = tuned(lists, [["a b c d", "e", "", "f g h i"]], method=method, folds=4)
    assert reranked(lists, weights).translations() == ["a b c d", "e", "", "f g h i"]
    assert summary["unused"] == ["again", "constant", "by_list", "never"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("texts", [[["a"], ["b"]], [["a", "a"], ["b", "b"]], [["a", "c"], ["b"]]])
def test_lists_with_nothing_to_learn_keep_their_order(method, texts):
    weights, _ = tuned(NBest.of(texts), [["a", "b"]], method=method, folds=2)
    assert reranked(NBest.of(texts), weights).translations() == ["a", "b"]


def in_parts(seed=0):
    """Lines of one, two and three parts, with their references."""
    lists, [parts] = corrupted(sentences=36, seed=seed)
    lists = replace(lists, joints=[None, None, " ", None, " ", " "] * 6)
    return lists, [[" ".join(parts[start:end]) for start, end in pairwise(lists.lines)]]


@pytest.mark.parametrize("target", ["bleu", "ter", "chrf"])
@pytest.mark.parametrize("method", [*METHODS, "mbr"])
def test_with_split_lines_the_reported_scores_are_those_of_the_output(method, target):
    lists, references = in_parts()
    if method == "mbr":
        weights, summary = choose_weighting(lists, references, MbrSettings(utility=target), ENGLISH)
    else:
        weights, summary = tuned(lists, references, method=method, metric=target, trials=10, folds=2)
    corpus = getattr(sacrebleu, f"corpus_{target}")
    assert summary["sentences"] == 18
    assert summary["first"] == pytest.approx(corpus(lists.translations(), references).score)
    assert summary["tuned"] == pytest.approx(corpus(reranked(lists, weights).translations(), references).score)


def test_with_split_lines_each_trial_and_each_fold_scores_the_output():
    lists, references = in_parts()
    dev, lines = TuningSet.of(prepared(lists), references, TuningMetric("bleu", ENGLISH)), np.array([1, 2, 5, 9, 17])
    for point in np.random.default_rng(0).normal(size=(5, len(dev.names))):
        output = reranked(lists, Weights(weights=dev.named(point), metric=ENGLISH)).translations()
        assert dev.quality(point) == pytest.approx(sacrebleu.corpus_bleu(output, references).score)
        some = sacrebleu.corpus_bleu([output[line] for line in lines], [[references[0][line] for line in lines]])
        assert dev.subset(lines).quality(point) == pytest.approx(some.score)


@pytest.mark.parametrize("block", [1, 37, 10_000])
def test_a_generation_is_scored_as_its_trials_are_alone(block, monkeypatch):
    monkeypatch.setattr(tuning_set, "BLOCK_CANDIDATES", block)
    lists, references = in_parts()
    dev = TuningSet.of(prepared(lists), references, TuningMetric("bleu", ENGLISH))
    points = np.random.default_rng(0).normal(size=(5, len(dev.names)))
    assert dev.qualities(points) == pytest.approx(list(map(dev.quality, points)))


def test_asking_for_a_generation_at_once_gives_the_trials_of_asking_one_by_one(monkeypatch):
    lists, references = in_parts()
    dev = TuningSet.of(prepared(lists), references, TuningMetric("bleu", ENGLISH))
    points, _ = search.run_trials(dev, 30, seed=1)
    monkeypatch.setattr(search, "pairwise", lambda bounds: pairwise(range(bounds[-1] + 1)))
    assert np.array_equal(search.run_trials(dev, 30, seed=1)[0], points)


def test_weights_tuned_on_split_lines_gain_on_new_ones():
    test, references = in_parts(seed=1)
    assert bleu(reranked(test, tuned(*in_parts())[0]), references) > bleu(test, references) + 8


def test_the_parts_of_a_long_line_are_chosen_apart():
    features = {"score": np.array([0.0, -1, 0, -1, 0, -1]), "good": np.array([0.0, 1, 0, 1, 0, 1])}
    texts = ["x x", "a b c", "y y", "d e f", "z", "g h i j"]
    lists = NBest(["", "", ""], texts, np.array([0, 2, 4, 6]), features, [None, " ", None])
    weights, summary = tuned(lists, [["a b c d e f", "g h i j"]])
    assert summary["sentences"] == 2
    assert reranked(lists, weights).translations() == ["a b c d e f", "g h i j"]


def test_pairs_set_the_top_against_the_bottom_with_uneven_margins():
    words = ["a", "b", "c", "d", "e", "f", "g", "h"]
    lists = NBest.of([[" ".join(words[:count]) for count in (5, 8, 3, 7, 4, 6)]])
    lists, measure = lists.with_features({"words": np.array([5.0, 8, 3, 7, 4, 6])}), TuningMetric("bleu", ENGLISH)
    dev = TuningSet.of(lists, [[" ".join(words)]], measure)
    differences, margins, _ = pairs(dev, top=2, bottom=2)
    assert differences[:, 0] * dev.scales == pytest.approx([8 - 4, 8 - 3, 7 - 4, 7 - 3])
    assert margins == pytest.approx([1 - 1 / 5, 1 - 1 / 6, 1 / 2 - 1 / 5, 1 / 2 - 1 / 6])


@pytest.mark.parametrize("utility", ["bleu", "chrf", "ter"])
def test_mbr_takes_the_weighting_that_is_best_on_dev(utility):
    lists, references = corrupted(sentences=15)
    weights, summary = choose_weighting(lists, references, MbrSettings(utility=utility), ENGLISH)
    scores = [trial["score"] for trial in summary["weightings"]]
    reached = getattr(sacrebleu, f"corpus_{utility}")(reranked(lists, weights).translations(), references).score
    assert len(set(scores)) > 1
    assert reached == pytest.approx(min(scores) if utility == "ter" else max(scores))


def test_mbr_refuses_a_weighting_that_the_lists_cannot_give():
    with pytest.raises(InputError, match="lack the scores for weighting 'per-token'"):
        choose_weighting(*corrupted(), MbrSettings(weighting="per-token"), ENGLISH)


def test_a_neural_score_of_a_split_line_adds_up_what_its_parts_gain(tmp_path):
    (tmp_path / "own.py").write_text("def size(sources, texts, references):\n    return map(len, texts)\n")
    settings = MetricSettings(
        language="de", neural={"size": recognise(NeuralSettings(function=f"{tmp_path}/own.py:size"))}
    )
    lists = replace(NBest.of([["a"], ["b", "bbb"], ["c", "cc"]]), joints=[None, None, " "])
    lines = SplitLines(lists, [["a", "bbb cc"]], TuningMetric("size+chrf", settings))
    assert lines.measure.sentence(lines.statistics([(2, 4)])) == pytest.approx([100 * len("bbb cc") + 100])
