import gzip
import json
import math
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tutti.jobs.errors import InputError
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking import formats
from tutti.jobs.reranking.columns import LEFT_OUT
from tutti.jobs.reranking.formats import moses_lines, read_nbest

MOSES = (
    "0 ||| a b ||| lm= -1 tm= -2 -3 ||| -4\n0 ||| a c ||| lm= -5 tm= -6 -7 ||| -8\n1 ||| d ||| lm= 1 tm= 2 3 ||| 4\n"
)
FAIRSEQ = (
    "2024-01-01 | INFO | loading\nS-1\tx\nH-1\t-1\tc@@ d .\nD-1\t-1\tcd.\nP-1\t-1 -2 0\nINFO | a batch\n"
    "S-0\ty\nH-0\t-2\ta\nD-0\t-2\tA\nP-0\t-2 -2\nH-0\t-3\t\nD-0\t-3\t\nP-0\t-3\nGenerate test with beam=2\n"
)
SOCKEYE = (
    '{"sentence_id": 1, "translation": "a", "translations": ["a", "b"], "scores": [[0.5], [0.75]]}\n'
    '{"sentence_id": 2, "translations": [""], "scores": [Infinity]}\n'
)
FUZZ = settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "list").write_bytes(text.encode())
        return read_nbest(tmp_path / "list")

    return read


def columns(lists):
    return {name: values.tolist() for name, values in lists.features.items()}


@pytest.mark.parametrize(
    "text",
    [
        MOSES,
        MOSES.replace("=", ":"),
        MOSES.replace("= ", "="),
        MOSES.replace(" ||| ", "|||"),
        MOSES.replace("\n", " ||| 0-0 1-1 ||| 0=0\n"),
        MOSES.replace("lm=", "0-0 1-1 ||| lm="),
        MOSES.replace("lm=", "0.1,0.9 1e-05,0.3 ||| WordScores= -0.1 -0.2 ||| lm="),
        "\ufeff" + MOSES.replace("\n", "\r\n\r\n"),
        "".join(MOSES.splitlines(keepends=True)[index] for index in (2, 0, 1)),
    ],
)
def test_layouts_of_moses_and_marian_read_alike(read, text):
    lists = read(text)
    assert lists.lists() == [["a b", "a c"], ["d"]]
    assert columns(lists) == {"lm": [-1, -5, 1], "tm.0": [-2, -6, 2], "tm.1": [-3, -7, 3], "score": [-4, -8, 4]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 ||| a ||| -1 -2 ||| -3", {"feature.0": [-1], "feature.1": [-2], "score": [-3]}),
        ("0 ||| a ||| 1e-5 ||| -3", {"feature": [1e-5], "score": [-3]}),
        ("0 ||| a |||  ||| -3", {"score": [-3]}),
        ("0 ||| a", {}),
        ("0 |||  |||  ||| F0= -inf ||| -inf", {"F0": [-math.inf], "score": [-math.inf]}),
        ("0 ||| a ||| score= 1 ||| 2", {"score.0": [1], "score": [2]}),
        (
            "0 ||| a ||| pp_a= 1 ||| 2\n0 ||| b ||| pp_b= 3 ||| 4",
            {"pp_a": [1, LEFT_OUT], "pp_b": [LEFT_OUT, 3], "score": [2, 4]},
        ),
    ],
)
def test_unusual_features(read, text, expected):
    assert columns(read(text)) == expected


def test_compressed(tmp_path):
    (tmp_path / "list.gz").write_bytes(gzip.compress(MOSES.encode()))
    assert read_nbest(tmp_path / "list.gz").texts == ["a b", "a c", "d"]


def test_fairseq_is_sorted_detokenised_and_in_natural_logs(read):
    lists = read(FAIRSEQ)
    assert lists.lists() == [["A", ""], ["cd."]]
    assert lists.features["score"] / math.log(2) == pytest.approx([-2, -3, -1])
    assert lists.features["logprob"] / math.log(2) == pytest.approx([-4, -3, -3])
    assert lists.features["length"].tolist() == [2, 1, 3]


def test_fairseq_hypotheses_alone(read):
    assert read("".join(line for line in FAIRSEQ.splitlines(True) if line[0] == "H")).lists() == [["a", ""], ["cd ."]]


def test_sockeye_costs_become_scores(read):
    lists = read(SOCKEYE)
    assert lists.lists() == [["a", "b"], [""]]
    assert columns(lists) == {"score": [-0.5, -0.75, -math.inf]}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Wieder@@ wahl Ob@@", "@@ @@"], ["Wiederwahl Ob", "@@ @@"]),
        (["Wieder@@\u00a0wahl"], ["Wiederwahl"]),
        (["▁Wieder wahl ▁ 2 0", ""], ["Wiederwahl 20", ""]),
        (["▁Es ▁schneit . </s>", "▁Schnee </s> <pad> <pad>", "▁Es ▁sch"], ["Es schneit.", "Schnee", "Es sch"]),
        (["<pad> Es schneit.</s>", "</s> deu_Latn Schnee</s>"], ["Es schneit.", "Schnee"]),
        (["▁Caf <0xC3> <0xA9> ▁ <0xE2> <0x98> <0x95>", "▁a <0x0A> b <0xF0>"], ["Café ☕", "a b\ufffd"]),
        (["Wieder￭ wahl ￭."], ["Wiederwahl."]),
        (["<s>10 €</s>", "the byte <0x41>", "plain"], ["<s>10 €</s>", "the byte <0x41>", "plain"]),
        (["the mark ▁ itself", "plain text"], ["the mark ▁ itself", "plain text"]),
    ],
)
def test_subword_marks_are_undone(read, texts, expected):
    assert read("".join(f"0 ||| {text} ||| F0= 1 ||| 1\n" for text in texts)).texts == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "list: .*empty"),
        ("\nplain text\n" + MOSES, "list:2: This is not"),
        (MOSES + "oops\n", "list:4: Expected"),
        (MOSES + "1 ||| cut sh", "list:4: .*only one has lm"),
        (MOSES + "1 ||| e ||| lm= 1 tm= 2 3", "list:4: .*the total"),
        (MOSES.replace("-6", "six"), "list:2: .*'six'"),
        (MOSES.replace("-4", "4,5"), "list:1: .*'4,5'"),
        (MOSES.replace("-5", ""), "list:2: .*no value"),
        (MOSES.replace("1 ||| d", "2 ||| d"), "list:3: Sentence 1 has no candidates"),
        (MOSES.replace("1 ||| d", "99999999999 ||| d"), "list:3: Sentence 1 has no candidates"),
        (FAIRSEQ.replace("-0\t", "-2\t"), "list:4: Sentence 0 has no candidates"),
        (FAIRSEQ.replace("H-0\t-2", "H-0\tx"), "list:8: Expected a number"),
        (SOCKEYE.replace(": 2", ": 3"), "list:2: Sentence 2 is missing"),
        (SOCKEYE.replace("[0.5], ", ""), "list:1: Each"),
        (MOSES * 2, "list:4: The ids start again here: sentence 0 began on line 1"),
        (FAIRSEQ * 2, "list:18: The ids start again"),
        (FAIRSEQ.replace("H-0\t-3", "\x1b[1mH-0\t-3"), "list:11: Expected 'H-id'"),
        (SOCKEYE * 2, "list:3: The ids start again"),
        ("0 ||| Tor ||| 1-0 nach Elfmeter ||| F0= -1 ||| -1", "list:1: .*If a candidate holds"),
        ("0 ||| Maße ||| 30 ||| 40 ||| F0= -1 ||| -1", "list:1: .*If a candidate holds"),
        ("0 ||| Preis ||| 1,50 Euro ||| -1 ||| -1", "list:1: Expected a number"),
        (MOSES.replace("a c", "a ||| 3-2"), "list:2: .*If a candidate holds"),
        (SOCKEYE[:-9], "list:2: Expected a JSON"),
        ("".join(f"0 ||| a ||| f_{n}= 1 ||| 1\n" for n in range(2000)), "list:1000: There are over"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_lists_are_refused_with_their_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


PIECES = ["|||", "|", "\t", "\n", " ", "=", ":", "-", "0", "9" * 20, "nan", "٣", "²", "H-", "P-", "D-", "{", "[]", '"']


@FUZZ
@given(
    st.sampled_from([MOSES, FAIRSEQ, SOCKEYE]),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 12), st.sampled_from(["", *PIECES]) | st.text()), max_size=4
    ),
)
def test_a_damaged_list_is_read_whole_or_refused(read, text, edits):
    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    try:
        lists = read(text)
    except InputError:
        return
    assert lists.sizes.min() > 0
    assert {len(values) for values in lists.features.values()} <= {len(lists.texts)}
    assert not any("\n" in candidate for candidate in lists.texts)


@FUZZ
@given(st.lists(st.lists(st.text("ab |=:-0中\t").map(str.strip), min_size=1, max_size=3), min_size=1, max_size=3))
def test_written_lists_read_back(read, texts):
    lists = NBest.of(texts)
    values = np.arange(len(lists.texts)) / -4
    lists = lists.with_features({"f0.per_token": values, "score": values * 2})
    again = read("\n".join(moses_lines(lists)))
    assert (again.lists(), columns(again)) == (texts, columns(lists))


@FUZZ
@given(
    st.sampled_from([MOSES, MOSES.replace("lm= ", "lm="), MOSES.replace("lm= ", ""), MOSES.replace("=", ":")]),
    st.lists(st.tuples(st.integers(0, 120), st.integers(0, 5), st.sampled_from(["", *PIECES, *"e.-&| "])), max_size=3),
)
def test_the_shortcut_for_lines_like_the_first_changes_nothing(read, text, edits):
    def outcome():
        try:
            return (lists := read(text)).lists(), repr(columns(lists))
        except InputError as error:
            return str(error)

    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    with patch.object(formats, "_template", return_value=None):
        expected = outcome()
    assert outcome() == expected


def test_sockeye_text_stays_on_one_line(read):
    assert read(json.dumps({"translations": ["a\nb"], "scores": [1]})).texts == ["a b"]
