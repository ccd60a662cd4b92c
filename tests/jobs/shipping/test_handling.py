import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jobs.shipping.test_spans import SPANS
from tests.support.untrained import make_member
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.nbest import NBest
from tutti.jobs.shipping.counts import count_broken
from tutti.jobs.shipping.handling import Handling
from tutti.jobs.shipping.layout import WRAP
from tutti.jobs.shipping.settings import HandlingSettings

WORDS = {"the": "der", "dog": "Hund", "sees": "sieht", "red": "rote", "ball": "Ball", "and": "und", "Tom": "Tom"}
ALL_SPANS = [text for texts in SPANS.values() for text in texts]
PIECES = st.sampled_from(
    [*ALL_SPANS, *WORDS, *" " * 20, *"\n\t.,%{}<>()\ufffc\0", ". The", "128", "1,250", "<p>", "</p>"]
)
STRINGS = st.lists(PIECES, max_size=10).map("".join)


class Dictionary:
    """A model that translates word by word and drops all else, or that gives the answers that it is told to."""

    source_length = 30

    def __init__(self, *answers, languages=("en", "de")):
        self.answers, self.languages, self.read = answers, languages, []

    def encode(self, sources):
        return [[0 for word in text.split() for _ in range(1 if word in WORDS else 3)] for text in sources]

    def words(self, source):
        return [WORDS.get(word) or WORDS.get(word.lower(), "") for word in re.findall(r"\w+", source)]

    def search(self, sources, count, whole_beam):
        self.read += sources
        plain = [" ".join(filter(None, self.words(text))) + "." * text.endswith(".") for text in sources]
        lists = NBest.of([self.answers or [text] for text in plain])
        return lists.with_features({"score": -1.0 - lists.ranks})

    def score_units(self, sources, translations):
        pairs = zip(map(self.words, sources), translations, strict=True)
        return [np.array([0.0 if unit.strip() in words else -9.0 for unit in units]) for words, units in pairs]


def translate(text, model=None, **options):
    return Handling(model or Dictionary(), HandlingSettings(**options)).nbest([text], 1).translations()[0]


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Open %(review_id)s now", "%s öffnen", "%(review_id)s öffnen"),
        ("{one} of {all}", "%d: %s", "{all}: {one}"),
        ("Open {0} now", "{0 öffnen", "{0} öffnen"),
        ("Open %(review_id)s now", "%(revision_id)s, %(x)s öffnen", "%(review_id)s, öffnen"),
        ("Open %s in %d", "%d in %s", "%s in %d"),
        ("Open it", "Öffne %s es 🙂.", "Öffne es."),
        ("Ten percent", "10 %", "10 %"),
        ("%d percent", "%d %", "%d"),
        ("See <b><i>a</i></b> now", "Sieh <b><i>a</b></i>!", "Sieh <b><i>a</i></b>!"),
        ("At most 128 bytes", "Höchstens 12 Bytes", "Höchstens 128 Bytes"),
        ("17 men", "Sieben Männer", "17 Männer"),
        ("3 men", "Drei Männer", "Drei Männer"),
        ("1,250.5 lines", "1 250.5 Zeilen", "1.250,5 Zeilen"),
        ("10,000 men", "10,000 Männer", "10.000 Männer"),
        ("See https://example.org/a now", "Sieh %sdort", "Sieh https://example.org/a dort"),
    ],
)
def test_a_candidate_is_mended(source, answer, expected):
    assert translate(source, Dictionary(answer)) == expected


def test_a_candidate_that_lacks_a_span_gives_way_and_takes_its_score_along():
    lists = Handling(Dictionary("Öffnen", "%s auf", "%d auf", "Auf %s"), HandlingSettings()).nbest(["Open {name}"], 4)
    assert (lists.texts, lists.features["score"].tolist()) == (["{name} auf", "Auf {name}"], [-2, -4])


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("the dog sees {what} and Tom.", "der Hund sieht {what} und Tom."),
        ("the dog sees the <b>red <i>ball</i></b>.", "der Hund sieht der <b>rote <i>Ball</i></b>."),
        ("the dog 🐕 sees 128 ball! 👍🏽", "der Hund 🐕 sieht 128 Ball 👍🏽"),
        ("  the dog\nsees Tom.\n\n\tthe ball ", "  der Hund\nsieht Tom.\n\n\tder Ball "),
        ("<p><b>the dog. The ball.</b></p><br>Tom", "<p><b>der Hund. der Ball.</b></p><br>Tom"),
        ("%s: {0}", "%s: {0}"),
        (" \n", " \n"),
    ],
)
def test_what_a_model_drops_is_put_where_its_neighbours_went(source, expected):
    assert translate(source) == expected


def test_tags_follow_their_words_when_the_order_changes():
    assert translate("sees the <b>dog</b>", Dictionary("der Hund sieht")) == "der <b>Hund</b> sieht"


@pytest.mark.parametrize("answer", ["<b> </b>der Hund sieht", "der Hund sieht</b>"])
def test_tags_that_enclose_nothing_are_placed_anew(answer):
    assert translate("sees the <b>dog</b>", Dictionary(answer)) == "der <b>Hund</b> sieht"


def test_tags_whose_words_are_lost_enclose_no_mere_comma():
    assert translate("the <b>ball</b>", Dictionary("der, der")) == "<b>der</b>, der"


def test_a_model_that_is_confused_by_tags_translates_without_them():
    class Confused(Dictionary):
        def words(self, source):
            return ["Unsinn"] if "<" in source else super().words(source)

    assert translate("sees the <b>dog</b>", Confused()) == "sieht der <b>Hund</b>"


def test_a_plain_sentence_is_searched_once_and_two_apart():
    translate("the dog  sees Tom. The ball.", model := Dictionary())
    assert model.read == ["the dog sees Tom.", "The ball."]


def test_patterns_can_be_added_and_all_turned_off():
    assert translate("Tom sees Red Ball", protect_patterns="Red Ball") == "Tom sieht Red Ball"
    assert translate("THE DOG %s 128", protect=False, recase=False) == "der Hund"


@pytest.mark.parametrize(
    ("languages", "source", "read", "answer", "expected"),
    [
        (("en", "de"), "THE DOG SEES TOM {long}", "The dog sees Tom %s", "Straße %s", "STRASSE {long}"),
        (("en", "tr"), "THE DOG", "The dog", "iyi ılık", "İYİ ILIK"),
        (("en", "el"), "BALL", "Ball", "μπάλα", "ΜΠΑΛΑ"),
        (("en", "de"), "HTML", "HTML", "Html", "Html"),
        (("en", "de"), "The Dog Sees Tom and Zed", "The dog sees Tom and zed", "Er sieht zed", "Er sieht Zed"),
        (("fr", "en"), "The Red Ball", "The red ball", "king of the hill", "King of the Hill"),
        (("de", "en"), "Red Ball and Dog", "Red Ball and Dog", "a red ball", "a red ball"),
    ],
)
def test_case(languages, source, read, answer, expected):
    assert translate(source, model := Dictionary(answer, languages=languages)) == expected
    assert model.read == [read]


def assert_intact(source, translations):
    counts = count_broken([source] * len(translations), translations, "en", "de")
    assert {title for title, count in counts.items() if count.broken} <= {"numbers"}
    for text in translations:
        assert text.count("\t") == source.count("\t")
        assert 0 <= source.count("\n") - text.count("\n") <= len(WRAP.findall(source))
        assert text.endswith("\n") == source.endswith("\n") or "\0" in source
        assert re.match(r"\s*", text)[0] == re.match(r"\s*", source)[0] or not source.strip("\0 \n\t")


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(STRINGS, st.lists(STRINGS.map(lambda text: " ".join(text.split())), min_size=1, max_size=3))
def test_every_candidate_is_intact_whatever_the_model_writes(source, answers):
    assert_intact(source, Handling(Dictionary(*answers), HandlingSettings()).nbest([source], 3).joined().texts)


@pytest.mark.parametrize(
    ("directions", "options"),
    [(["left-to-right"] * 2, {}), (["right-to-left"], {"search": "sample"}), (["target-to-source"], {"fast": True})],
)
def test_members_that_have_never_seen_a_span_keep_them_all(directions, options):
    members = [make_member(seed, direction=direction, rotary=False) for seed, direction in enumerate(directions)]
    sources = ["a <b>dog</b> runs to %(place)s 🙂 now", "men\nsit: https://example.org/a, %s or %d.\n", "{0} cat"]
    lists = Translator(members, DecodeSettings(bf16=False, avoid_loops=False, **options)).nbest(sources, 5).joined()
    assert lists.sizes.min() > 1
    for source, texts in zip(sources, lists.lists(), strict=True):
        assert source not in texts
        assert_intact(source, texts)
