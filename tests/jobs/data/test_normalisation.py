import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.data.normalisation import is_blank, normalised

PROPERTY = settings(derandomize=True, max_examples=300, deadline=None, database=None)
INVISIBLE = "\u200b\u200c\u200d\u200e\u202d\u2060\u2066\ufeff\xad\u034f\ufe0f\u3164\x00\x7f\U000e0041"
SPACES = " \t\r\xa0\u2009\u202f\u3000\u2028\x85"


@PROPERTY
@given(st.data(), st.sampled_from(["Čaj für zwei", "Это мой дом", "Tiếng Việt", "물 한 잔", "ฝนตก หนัก"]))
def test_what_a_reader_cannot_see_makes_no_difference(data, text):
    gap, nothing = st.text(SPACES, min_size=1, max_size=2), st.text(INVISIBLE, max_size=2)
    characters = unicodedata.normalize(data.draw(st.sampled_from(["NFC", "NFD"])), f" {text} ")
    typed = "".join((data.draw(gap) if each == " " else each) + data.draw(nothing) for each in characters)
    assert normalised([typed]) == [text]


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("o\ufb03ce e\u2011mail", "office e-mail"),
        ("\ufeb3\ufefc\ufee1", "سلام"),
        ("\u2f08口", "人口"),
        ("\u200cمی\u200c\u200f\u200cروم\u200c در\u200cها", "می\u200cروم درها"),
    ],
)
def test_look_alikes(typed, plain):
    assert normalised([typed]) == [plain]


@pytest.mark.parametrize(
    "text",
    [
        "می\u200cروم",
        "ශ්\u200dරී ලංකා",
        "র\u200d্যাব क्\u200cष",
        "👩🏽\u200d🚀 ❤\ufe0f\u200d🔥 1\ufe0f\u20e3",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "ᠬᠠᠷ\u180eᠠ",
        "“Ｗide”， m² … ½ – น้ำ ﷺ",
    ],
)
def test_what_a_reader_can_see_stays(text):
    assert normalised([text]) == [text]


@PROPERTY
@given(st.text(st.sampled_from(INVISIBLE + SPACES + "aبر्क❤\u0301\u064e") | st.characters(codec="utf-8"), max_size=8))
def test_once_is_enough_and_only_blank_text_vanishes(text):
    (once,) = normalised([text])
    assert normalised([once]) == [once]
    assert is_blank(text) == (not once)
