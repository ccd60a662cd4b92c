from contextlib import nullcontext

import numpy as np
import pytest
import sacrebleu

from tests.support.lists import corrupted
from tutti.jobs.errors import InputError
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import LEFT_OUT
from tutti.jobs.reranking.pooling import pooled
from tutti.jobs.reranking.selection import finite, reranked
from tutti.jobs.reranking.weights import Weights

ENGLISH = MetricSettings(language="en")


def scored(lists, scores):
    return NBest.of(lists).with_features({"score": np.array(scores, float)})


@pytest.mark.parametrize(("utility", "sign"), [("bleu", 1), ("chrf", 1), ("ter", -1)])
def test_mbr_follows_its_formula(utility, sign):
    lists, _ = corrupted(sentences=4, size=6)
    sentence = getattr(sacrebleu, f"sentence_{utility}")
    result = reranked(lists, Weights(weights={"score": 0.5}, utility=utility, metric=ENGLISH))
    for index, texts in enumerate(lists.lists()):
        p = np.exp(0.5 * lists.slice(index, index + 1).features["score"])
        gains = [sign * np.dot([sentence(y, [other]).score for other in texts], p / p.sum()) for y in texts]
        assert result.translations()[index] == texts[np.argmax(gains)]
        assert result.slice(index, index + 1).features["score"] == pytest.approx(sorted(gains, reverse=True))


def test_infinite_and_missing_values_keep_their_order():
    lists = NBest.of([["a"] * 5, ["b"] * 2])
    values = finite(np.array([-1, -4, -np.inf, np.inf, np.nan, -3.4e38, np.nan]), lists)
    assert values.tolist() == [-1, -4, -7, 2, -4, -1, 0]


def test_no_weights_keep_the_order():
    assert reranked(scored([["a", "b"]], [0, 1]), Weights(weights={}, metric=ENGLISH)).texts == ["a", "b"]


def test_searches_of_one_system_share_their_columns():
    lists = pooled([[scored([["a", "b"], ["x"]], [-1, -2, -5]), scored([["c", "a"], ["x"]], [-3, -1, -5])]])
    assert lists.lists() == [["a", "c", "b"], ["x"]]
    assert {name: values.tolist() for name, values in lists.features.items()} == {"score": [-1, -3, -2, -5]}


def test_systems_keep_their_own_columns():
    lists = pooled([[scored([["a", "b"]], [-1, -2])], [scored([["c", "b", "c"]], [7, 6, 5])]])
    assert lists.texts == ["a", "c", "b"]
    np.testing.assert_equal(lists.features["score"], [-1, np.nan, -2])
    np.testing.assert_equal(lists.features["s1.score"], [np.nan, 7, 6])
    assert lists.features["s1.proposed"].tolist() == [0, 1, 1]
    assert lists.features["votes"].tolist() == [1, 1, 2]


def test_systems_that_split_a_line_differently_are_pooled_on_whole_lines():
    split = NBest(["One.", "Two."], ["Eins.", "Zwei."], np.array([0, 1, 2]), {}, [None, " "])
    assert pooled([[split], [NBest.of([["Eins, zwei."]])]]).lists() == [["Eins. Zwei.", "Eins, zwei."]]


def test_mbr_counts_a_candidate_once_for_each_system():
    lists = pooled([[NBest.of([[text]])] for text in ("a b c d", "e f g h", "e f g h")])
    assert reranked(lists, Weights(weights={}, utility="bleu", metric=ENGLISH)).translations() == ["e f g h"]


@pytest.mark.parametrize(
    ("features", "sparse", "refusal"),
    [
        ({}, ("wt_x",), None),
        ({"wt_x": [LEFT_OUT, 1]}, ("wt_x",), None),
        ({"wt_x": [0, 0]}, (), None),
        ({}, (), "'wt_x', which these lists lack"),
        ({"wt_x": [LEFT_OUT, 1]}, (), "'wt_x', which some of these candidates lack"),
        ({"wt_y": [LEFT_OUT, 1]}, None, None),
        ({}, None, "'wt_x', which these lists lack"),
    ],
)
def test_a_feature_may_be_missing_only_if_it_was_sparse_in_tuning(features, sparse, refusal):
    columns = {name: np.array(values, float) for name, values in (features | {"lm": [0, 1]}).items()}
    lists = NBest.of([["a", "b"]]).with_features(columns)
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        assert reranked(lists, Weights(weights={"lm": 1, "wt_x": 5}, metric=ENGLISH, sparse=sparse)).texts == ["b", "a"]
