from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.shipping.splitting import PATIENCE, split


def test_an_endless_sentence_is_cut_at_its_best_pause():
    assert split("one two three, four five six seven", "en", 10, len) == ["one two three,", "four five six seven"]
    assert split("it rains, hard. we stay, you go", "en", 10, len) == ["it rains, hard.", "we stay, you go"]


def test_a_script_without_spaces_is_cut_between_its_words():
    assert split("ฉันกินข้าวที่บ้าน", "th", 6, len) == ["ฉันกินข้าว", "ที่บ้าน"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("aB3 .!,。”\t\u3000", max_size=80).filter(str.strip), st.integers(1, 8))
def test_parts_are_short_and_lose_only_white_space(line, limit):
    parts = split(line, "en", limit, len)
    assert "".join("".join(parts).split()) == "".join(line.split())
    assert all(0 < len(part) <= PATIENCE * limit and part == part.strip() for part in parts)
