import random

import numpy as np
import pytest
from thot.alignment import FastAlignModel

from tutti.jobs.alignment.settings import SmtScore, SmtSettings
from tutti.jobs.alignment.training import train
from tutti.jobs.data.corpus import write_corpus
from tutti.jobs.nbest import NBest
from tutti.jobs.work import Work

rng = random.Random(0)
SENTENCES = [rng.sample(range(40), rng.randrange(3, 9)) for _ in range(300)]
SOURCES = [" ".join(f"s{word}" for word in words) for words in SENTENCES]
TARGETS = [" ".join(f"t{w}" for w in [*words[1::-1], *words[2:], 99] if rng.random() < 0.9) for words in SENTENCES]


@pytest.fixture(scope="module")
def feature(tmp_path_factory):
    corpus, folder = tmp_path_factory.mktemp("corpus"), tmp_path_factory.mktemp("smt")
    sides = ["\n".join([*lines, ""]).encode() for lines in (SOURCES, TARGETS)]
    write_corpus(corpus, {"source": "en", "target": "de"}, [(0, sides)])
    train(Work(folder), corpora=(corpus,), settings=SmtSettings())
    return SmtScore(model=folder / "model").load()


def test_links_are_those_that_thot_itself_finds(feature):
    model = FastAlignModel()
    for source, target in zip(SOURCES, TARGETS, strict=True):
        model.add_sentence_pair(source.split(), target.split())
    model.start_training()
    for _ in range(5):
        model.train()
    model.end_training()
    for source, target in zip(SOURCES[:100], TARGETS, strict=False):
        matrix = model.get_best_alignment(source, target)[1].to_numpy()
        expected = np.where(matrix.any(axis=0), matrix.argmax(axis=0), -1)
        assert feature.aligner.align([source], [target]).target.partners.tolist() == expected.tolist()


def test_each_column_notices_its_own_fault(feature):
    good, reordered, omitting, adding = "T1 t2 t3 t4", "t3 t4 t1 t2", "t1 t2 t3", "t1 t2 t3 t4 new"
    columns = feature(NBest.of([[good, reordered, omitting, adding, ""], ["t1"]], ["s1 s2 s3 s4", ""]))
    assert columns["distortion"].tolist() == [0, 4, 0, 0, 0, 0]
    assert columns["untranslated"].tolist() == [0, 0, 1, 0, 4, 0]
    assert columns["logprob"][3] < columns["logprob"][0] - 10
    assert columns["backward"][2] < columns["backward"][0] - 3
    assert all(np.isfinite(values).all() for values in columns.values())
