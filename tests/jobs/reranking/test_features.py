import numpy as np
import pytest

from tests.support.lists import corrupted
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking import features
from tutti.jobs.reranking.columns import load_columns
from tutti.jobs.reranking.external import read_scores
from tutti.jobs.reranking.settings import TEXT_FEATURES
from tutti.jobs.reranking.specs import FunctionFeature, TextFeature
from tutti.jobs.work import Work


def compute(name, source, texts, language="de", source_language="en"):
    feature = TextFeature(name=name, metric=MetricSettings(language=language), source_language=source_language).load()
    return {column: values.tolist() for column, values in feature(NBest.of([texts], [source])).items()}


def test_length():
    assert compute("length", "abcd", ["Ja, so", ""]) == {"words": [3, 0], "characters": [6, 0], "ratio": [1.5, 0]}
    assert compute("length", "", ["打开 JSON 文件"], "zh")["words"] == [5]


def test_repetition():
    assert compute("repetition", "", ["Ein Hund, ein Hund", "ein Hund", ""]) == {
        "words": [2, 0, 0],
        "bigrams": [1, 0, 0],
    }


def test_numbers():
    texts = ["1.000,5 und 7", "１０００,５ ٧", "1.000,5 und 8", "7 7 1,000.5", ""]
    assert compute("numbers", "1,000.5 and 7.", texts) == {"differing": [0, 0, 2, 1, 2]}


@pytest.mark.parametrize(
    ("source", "language", "texts", "expected"),
    [
        ("Add 2.5 litres.", "de", ["25 Liter", "2,5 Liter", "2,50 Liter"], [2, 0, 0]),
        ("All 25,000 seats.", "fr", ["25 000 places", "25000 places", "les places", "25,000 places"], [0, 0, 1, 2]),
        ("About 1.2 million.", "zh", ["约120万。", "约1200000。", "约12万。"], [0, 0, 2]),
        ("Room 42", "fa", ["اتاق ۴۲", "اتاق ۲۴"], [0, 2]),
    ],
)
def test_numbers_are_compared_by_value(source, language, texts, expected):
    assert compute("numbers", source, texts, language) == {"differing": expected}


@pytest.mark.parametrize(
    ("language", "text"), [("hi", "माता पिता खाना लाए"), ("ta", "நான் தினமும் பள்ளி செல்கிறேன்"), ("th", "ฉันชอบกินข้าว")]
)
def test_a_vowel_sign_ends_no_word(language, text):
    assert compute("length", "", [text], language)["words"] == [4]
    assert compute("repetition", "", [text, f"{text} {text}"], language) == {"words": [0, 4], "bigrams": [0, 3]}


def test_the_odd_one_out_has_the_least_consensus():
    columns = compute("mbr", "", ["der Hund läuft weg", "der Hund läuft fort", "ganz was anderes"])
    assert [np.argmin(values) for values in columns.values()] == [2, 2]


@pytest.mark.parametrize("name", TEXT_FEATURES)
def test_shards_change_nothing(tmp_path, monkeypatch, name):
    lists, _ = corrupted(sentences=8)
    lists.save(tmp_path / "lists")
    feature = TextFeature(name=name, metric=MetricSettings(language="en"))
    monkeypatch.setattr(features, "SHARD_CHARACTERS", 1000)
    features.compute_feature(Work(tmp_path), feature=feature, lists=tmp_path / "lists")
    assert len(list((tmp_path / "scratch" / "score").iterdir())) > 2
    np.testing.assert_equal(load_columns(tmp_path / features.FEATURES), feature.load()(lists))


def own(tmp_path, expression):
    (tmp_path / "own.py").write_text(f"def score(sources, texts):\n    return {expression}\n")
    feature = FunctionFeature(function=f"{tmp_path}/own.py:score").load()
    return feature(NBest.of([["a", "bb"], ["c"]], ["x", "yyy"]))


def test_a_function_gives_one_column_or_several(tmp_path):
    np.testing.assert_equal(own(tmp_path, "[len(s + t) for s, t in zip(sources, texts)]"), {"value": [2, 3, 4]})
    np.testing.assert_equal(own(tmp_path, "{'a': [1, 2, 3], 'b': (0, 0, 1)}"), {"a": [1, 2, 3], "b": [0, 0, 1]})


@pytest.mark.parametrize("expression", ["[1, 2]", "None", "texts", "{'a': 1}"])
def test_a_function_that_returns_something_else_is_named(tmp_path, expression):
    with pytest.raises(JobError, match=r"own\.py:score must return one number for each of its 3"):
        own(tmp_path, expression)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n2\n3\n", {"feature": [1, 2, 3]}),
        ("1\t4\n2\t5\n3\t6\n", {"feature.0": [1, 2, 3], "feature.1": [4, 5, 6]}),
        ("qe= 1\nqe= 2\nqe= 3\n", {"qe": [1, 2, 3]}),
        ("0 ||| b ||| R= 2\n0 ||| a ||| R= 1\n1 ||| a ||| R= 3\n", {"R": [1, 2, 3]}),
        ("0 ||| b ||| R= 2\n1 ||| a ||| R= 3\n0 ||| a ||| R= 1\n", {"R": [1, 2, 3]}),
        ("1\n2\n", "scores:3: This file has 2 lines"),
        ("1\n\n3\n", "scores:2: This line is blank"),
        ("1\n2\n3\n\n \n", {"feature": [1, 2, 3]}),
        ("1\n2,5\n3\n", "scores:2: Expected a number"),
        ("0 ||| a ||| R= 1\n1 ||| a ||| R= 3\n", "Sentence 0 has no scores for 'b'"),
    ],
)
def test_files_of_scores(tmp_path, text, expected):
    (path := tmp_path / "scores").write_text(text)
    lists = NBest.of([["a", "b"], ["a"]])
    if isinstance(expected, dict):
        np.testing.assert_equal(read_scores(path, lists), expected)
    else:
        with pytest.raises(InputError, match=expected):
            read_scores(path, lists)
