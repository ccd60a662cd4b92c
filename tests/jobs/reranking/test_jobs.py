import pickle
from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from tests.support.lists import corrupted
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBEST, TRANSLATIONS, NBest
from tutti.jobs.reranking import features, reranker
from tutti.jobs.reranking.columns import save_columns, with_columns
from tutti.jobs.reranking.explanation import explain
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.settings import FEATURES
from tutti.jobs.reranking.specs import TextFeature
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.work import Work

ENGLISH = MetricSettings(language="en")


class WeighedWork(Work):
    """Notes the bytes of each shard, which is all that a driver gets to see."""

    def run_shards(self, shards):
        self.sent = [len(pickle.dumps(shard)) for shard in shards]
        super().run_shards(shards)


@pytest.mark.parametrize("utility", [None, "chrf"])
@pytest.mark.parametrize("sentences", [0, 200])
def test_lists_reach_shards_as_files_and_give_what_they_give_whole(tmp_path, monkeypatch, utility, sentences):
    for module in (features, reranker):
        monkeypatch.setattr(module, "SHARD_CHARACTERS", 20_000)
    lists = corrupted(sentences=200)[0].slice(0, sentences)
    lists.save(path := tmp_path / NBEST)
    weights = Weights(weights={"good": 0.01, "f0.characters": -0.1}, utility=utility, metric=ENGLISH)
    (tmp_path / "weights").write_text(weights.model_dump_json())
    scoring, selecting = (WeighedWork(tmp_path / name) for name in "ab")
    for work in (scoring, selecting):
        work.folder.mkdir(exist_ok=True)
    feature = TextFeature(name="length", metric=ENGLISH)
    features.compute_feature(scoring, feature=feature, lists=path)
    reranker.rerank(selecting, lists=path, features=(scoring.folder / FEATURES,), weights=tmp_path / "weights", count=3)

    expected = reranked(with_columns(lists, [feature.load()(lists)] if sentences else []), weights).top(3)
    np.testing.assert_equal(vars(NBest.load(selecting.folder / NBEST)), vars(expected))
    assert read_lines(selecting.folder / TRANSLATIONS) == expected.translations()
    assert len(scoring.sent) == len(selecting.sent) == (4 if sentences else 1)
    assert max(scoring.sent + selecting.sent) < 2000


@pytest.mark.parametrize("utility", [None, "bleu"])
def test_an_explanation_leads_with_the_choice_and_adds_up(tmp_path, utility):
    lists = replace(corrupted(sentences=6)[0], joints=[None, " ", None] * 2)
    lists.save(tmp_path / NBEST)
    save_columns(tmp_path / FEATURES, {"value": (good := lists.features.pop("good"))})
    weights = Weights(weights={"score": 0.1, "rank": 0.2, "f0.value": 0.01}, utility=utility, metric=ENGLISH)
    (tmp_path / "weights").write_text(weights.model_dump_json())
    lines = explain(tmp_path / NBEST, [tmp_path / FEATURES], tmp_path / "weights", {"f0": "qe", "decoder": "base"}, 2)
    chosen = reranked(with_columns(lists, [{"value": good}]), weights)
    assert [" ".join(part[0].text for part in line) for line in lines] == chosen.translations()
    for start, part in zip(lists.offsets, chain(*lines), strict=False):
        assert len(part) == 2 + (1 not in [candidate.rank for candidate in part[:2]])
        assert [candidate.score for candidate in part if candidate.rank == 1] == [0]
        for _, rank, score, contributions in part if utility is None else ():
            assert contributions["qe"] == pytest.approx(0.01 * (good[start + rank - 1] - good[start]))
            assert contributions["qe"] + contributions["base"] == pytest.approx(score)
