import numpy as np
import pytest

from tests.jobs.reranking.test_tuning import ENGLISH
from tutti.jobs.data.corpus import write_corpus
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.restarts import SavedRestarts
from tutti.jobs.reranking.selection import reranked
from tutti.jobs.reranking.settings import TuneSettings
from tutti.jobs.reranking.tuning import fit_weights
from tutti.jobs.reranking.wordiness import stretch_towards

SOURCES = ["source"] * 10


def words(count, name="w"):
    return " ".join(f"{name}{number}" for number in range(count))


@pytest.fixture
def corpus(tmp_path):
    sides = [f"{line}\n".encode() * 20 for line in (SOURCES[0], words(100))]
    write_corpus(tmp_path, {"source": "en", "target": "en"}, [(0, sides)])
    return tmp_path


@pytest.mark.parametrize(("length", "stretch"), [(100, 1), (102, 100 / 102), (98, 100 / 98), (150, 1 / 1.03)])
def test_references_are_stretched_to_the_corpus_but_not_far(corpus, length, stretch):
    references = [[words(length)] * 10, [words(length)] * 5 + [""] * 5]
    assert stretch_towards(corpus, SOURCES, references, ENGLISH) == pytest.approx(stretch, abs=1e-4)


def test_weights_that_were_tuned_on_wordier_references_keep_the_length_of_the_corpus(corpus):
    references = [[words(102)] * 10]
    texts = [words(90), words(100), f"{words(100)} w101 w100"]
    features = {"length": np.tile([90.0, 100, 102], 10), "middle": np.tile([0.0, 1, 0], 10)}
    lists, settings = NBest.of([texts] * 10, SOURCES).with_features(features), TuneSettings(trials=40, folds=0)
    found = []
    for stretch in (1.0, stretch_towards(corpus, SOURCES, references, ENGLISH)):
        weights = fit_weights(lists, references, settings, ENGLISH, SavedRestarts(None), stretch=stretch)[0]
        found.append(len(reranked(lists, weights).texts[0].split()))
    assert found == [102, 100]
