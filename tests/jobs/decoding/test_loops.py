import re

import numpy as np
import pytest

from tests.support.untrained import SOURCES, favour, make_member
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.loops import LOOP, SOUND, TRUNCATED, flaws
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator


def flaws_of(texts, source="abc", truncated=False):
    def decode(sentences):
        return ["".join(map(chr, ids)) for ids in sentences]

    ids = [list(map(ord, text)) for text in texts]
    return flaws(ids, np.full(len(ids), truncated), lambda _: list(map(ord, source)), decode).tolist()


@pytest.mark.parametrize(
    ("text", "source", "truncated", "flaw"),
    [
        ("xaaay", "abc", False, SOUND),
        ("xaaaay", "abc", False, LOOP),
        ("abcabcab", "abc", False, SOUND),
        ("abcabcabc", "abc", False, LOOP),
        ("hahaha", "hoho", False, SOUND),
        ("hahaha", "hoho", True, LOOP),
        ("1,000,000,000", "abc", False, SOUND),
        ("abc", "abc", True, TRUNCATED),
        ("", "", False, SOUND),
    ],
)
def test_what_counts_as_a_loop(text, source, truncated, flaw):
    assert flaws_of([text], source, truncated) == [flaw]


def test_loops_are_those_that_a_regular_expression_finds():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("abc"), rng.integers(0, 20))) for _ in range(500)]
    expected = [LOOP if re.search(r"(.)\1{3}|(..+)\2{2}", text) else SOUND for text in texts]
    assert flaws_of(texts) == expected
    assert 50 < expected.count(LOOP) < 450


@pytest.mark.parametrize("count", [1, 4])
def test_a_member_that_can_only_loop_is_searched_again(device, count):
    member = favour(make_member(4, device), EOS, -9)
    token = member.target.encode(["Hund"])[0][-1]
    loop = favour(member, token, 5).target.decode([[token] * 4])[0]
    looping, mended = (
        Translator([member], DecodeSettings(bf16=False, avoid_loops=avoids, protect=False)).nbest(SOURCES, count)
        for avoids in (False, True)
    )
    assert all(loop in text for text in looping.translations())
    assert not any(loop in text for text in mended.texts)
