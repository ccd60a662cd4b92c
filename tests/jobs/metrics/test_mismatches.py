import unicodedata

import pytest

from tutti.jobs.metrics.mismatches import mismatch, reference_warnings
from tutti.jobs.metrics.settings import MetricSettings

PLAIN = ["The café isn't open, sadly.", "Cyclists crossed the footbridge.", "Ask again later."]
TOKENISED = ["The café isn 't open , sadly .", "Cyclists crossed the footbridge .", "Ask again later ."]


def changed(lines, old, new):
    return [line.replace(old, new) for line in lines]


@pytest.mark.parametrize(
    ("marked", "clean", "name"),
    [
        (changed(TOKENISED, "foot", "foot@@ "), TOKENISED, "subword marks"),
        (changed(PLAIN, " ", " ▁"), PLAIN, "subword marks"),
        (changed(PLAIN, "foot", "foot ##"), PLAIN, "subword marks"),
        (changed(TOKENISED, "'", "&apos;"), TOKENISED, "escapes"),
        (TOKENISED, PLAIN, "tokenised"),
        (["نعم ، شكرا"], ["نعم، شكرا"], "tokenised"),
        ([unicodedata.normalize("NFD", line) for line in PLAIN], PLAIN, "accents"),
        ([unicodedata.normalize("NFD", "물 한 잔")], ["물 한 잔"], "accents"),
    ],
)
def test_a_mismatch_is_named_whichever_side_has_it(marked, clean, name):
    assert mismatch(marked, clean).startswith(f"The translations hold {name}")
    assert mismatch(clean, marked).startswith(f"The reference holds {name}")
    assert mismatch(clean, clean) is None


def test_subwords_on_both_sides_are_named_too():
    pieces = changed(TOKENISED, "foot", "foot@@ ")
    assert mismatch(pieces, pieces).startswith("Both sides")


@pytest.mark.parametrize(("line", "language"), [("วันนี้ฝนตกหนักมาก", "th"), ("ང་ཇ་འཐུང་", "bo"), ("今天雨下得很大", "zh")])
def test_a_tokeniser_that_leaves_the_reference_unsplit(line, language):
    assert "13a tokeniser" in reference_warnings([[line]], MetricSettings(language="en"))[0]
    assert reference_warnings([[line]], MetricSettings(language=language)) == []


def test_blank_references_are_named():
    (warning,) = reference_warnings([["a", "b", ""], ["a", "\u200b", "c"]], MetricSettings(language="en"))
    assert warning.startswith("Line 2 of reference 2 is blank, as are 1 more")
    assert reference_warnings([["a", ""]], MetricSettings(language="en")) == []
