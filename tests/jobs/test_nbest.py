import numpy as np
import pytest

from tests.support.lists import corrupted
from tutti.jobs import nbest
from tutti.jobs.nbest import NBest

SPLIT = NBest(
    sources=["One.", "Two.", "Three."],
    texts=["a", "b", "c", "d", "e", "f"],
    offsets=np.array([0, 3, 5, 6]),
    features={"score": np.array([1.0, 2, 3, 10, 20, 7])},
    joints=[None, " ", None],
)


def assert_same(one, other):
    np.testing.assert_equal(vars(one), vars(other))


@pytest.mark.parametrize("lists", [SPLIT, NBest.of([]), NBest.of([[""], ["中\u2028文"]])])
def test_parquet_keeps_everything(tmp_path, lists):
    lists.save(tmp_path / "lists")
    assert_same(NBest.load(tmp_path / "lists"), lists)


@pytest.mark.parametrize(("characters", "count"), [(1, 40), (3000, 6), (10**9, 1)])
def test_spans_add_up(tmp_path, monkeypatch, characters, count):
    monkeypatch.setattr(nbest, "GROUP_CANDIDATES", 25)
    lists, _ = corrupted(sentences=40)
    lists.save(tmp_path / "lists")
    found = nbest.spans(tmp_path / "lists", characters)
    shards = [NBest.load(tmp_path / "lists", span.lists) for span in found]
    assert len(shards) == count
    assert [shard.texts for shard in shards] == [[lists.texts[row] for row in span.candidates] for span in found]
    assert_same(NBest.concatenate(shards), lists)


def test_a_span_holds_whole_lines(tmp_path):
    SPLIT.save(tmp_path / "lists")
    assert nbest.spans(tmp_path / "lists", 1) == [(range(2), range(5)), (range(2, 3), range(5, 6))]


def test_parts_are_joined_rank_by_rank():
    lines = SPLIT.joined()
    assert (lines.sources, lines.lists()) == (["One. Two.", "Three."], [["a d", "b e", "c e"], ["f"]])
    assert lines.features["score"].tolist() == [11, 22, 23, 7]


def test_each_part_is_ranked_by_itself_and_ties_keep_their_order():
    assert SPLIT.ranked(np.array([0.0, 1, 1, 0, 0, 0])).translations() == ["b d", "f"]
