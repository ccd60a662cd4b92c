import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.decoding.splitting import PATIENCE, split


@pytest.mark.parametrize(
    "sentences",
    [
        ["It rains.", "Does it?!", '"Yes."', "(So it does.)", "Well…", "Good"],
        ["Dr. Smith met J. R. Jones at 3.30 p.m. on the U.S. border.", "He left."],
        ["Am 3. Mai kam z. B. Anna.", "Das war 2019.", "„Gut.“", "Ende."],
        ['"Why?" she asked.', "It's Tom's.", "See example.com/a.B today."],
        ["यह घर है।", "वह पेड़ है।"],
    ],
)
def test_sentence_ends(sentences):
    assert split(" ".join(sentences), 100, len) == sentences


def test_full_width_stops_need_no_space():
    sentences = ["下雨了。", "他说：“真的？！”", "好。"]
    assert split("".join(sentences), 100, len) == sentences


def test_an_endless_sentence_is_cut_at_its_best_pause():
    assert split("one two three, four five six seven", 10, len) == ["one two three,", "four five six seven"]
    assert split("it rains, hard. we stay, you go", 10, len) == ["it rains, hard.", "we stay, you go"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aB3 .!,。”\t\u3000", max_size=80).filter(str.strip), st.integers(1, 8))
def test_parts_are_short_and_lose_only_white_space(line, limit):
    parts = split(line, limit, len)
    assert "".join("".join(parts).split()) == "".join(line.split())
    assert all(0 < len(part) <= PATIENCE * limit and part == part.strip() for part in parts)
