import pytest

from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.reranking.names import column_names
from tutti.jobs.reranking.weights import Weights

NAMES = {"f0": "r2l", "decoder": "trio", "s1": "marian"} | {f"decoder.member{i}": name for i, name in enumerate("abc")}


def test_columns_are_named_after_their_system_or_feature():
    expected = {
        "f0.per_token": "r2l.per_token",
        "length": "trio.tokens",
        "member1_per_token": "trio.b_per_token",
        "s1.tm.0": "marian.tm.0",
        "votes": "votes",
    }
    assert column_names(expected, NAMES, {}) == expected


def test_members_that_dev_chose_keep_their_own_names():
    assert column_names(["member0", "member1"], NAMES, {"decoder": [2, 0]}) == {
        "member0": "trio.c",
        "member1": "trio.a",
    }


@pytest.mark.parametrize("names", [NAMES, {}, {"f0": "same", "decoder": "same"}])
def test_named_weights_load_as_they_were(tmp_path, names):
    weights = Weights(weights={"logprob": 1, "f0.logprob": 2, "length": 3}, metric=MetricSettings(language="de"))
    (tmp_path / "weights.json").write_text(weights.named(names).model_dump_json())
    assert Weights.load(tmp_path / "weights.json") == weights
