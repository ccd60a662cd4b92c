import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.data.vocabulary import TAG, UNK, Vocabulary

rng = random.Random(0)
SOURCES = [" ".join(rng.choices(["The", "doctor's", "house,", "garden", "stands"], k=5)) for _ in range(100)]
TARGETS = ["".join(chr(0x4E00 + rng.randrange(400)) for _ in range(8)) + "，好\r！" for _ in range(100)]


@cache
def learnt(**options):
    return Vocabulary.learn(SOURCES, TARGETS, ("en", "zh"), VocabularySettings(**options))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\n\ufdd0")) | st.sampled_from(["▁", " ", "<s>", "，"])
    ),
    st.sampled_from(["bpe", "unigram"]),
)
def test_any_text_comes_back_and_nothing_is_unknown(parts, model):
    text, tokenizer = "".join(parts).strip(" "), learnt(model=model).target
    [ids] = tokenizer.encode([text])
    assert min(ids, default=TAG + 1) > max(UNK, TAG)
    assert tokenizer.decode([ids]) == [text]


def test_a_size_too_large_is_lowered_and_one_below_the_alphabet_is_kept():
    assert learnt(size=50_000).target.size < 50_000
    small = learnt(size=300).target
    assert small.size == 300
    assert small.decode(small.encode(TARGETS)) == TARGETS


def test_allowed_ids_give_no_line_break_and_blank_ones_no_text():
    tokenizer = learnt().target
    texts = tokenizer.decode([[index] for index in range(tokenizer.size)])
    assert all(index in tokenizer.forbidden for index, text in enumerate(texts) if {"\n", "\r"} & set(text))
    assert tokenizer.blank == [index for index, text in enumerate(texts) if index > TAG and not text.strip()]


def test_separate_lowercased_moses_vocabularies_survive_saving(tmp_path):
    learnt(joint=False, lowercase="source", moses=True).save(tmp_path)
    vocabulary = Vocabulary.load(tmp_path)
    assert vocabulary == learnt(joint=False, lowercase="source", moses=True)
    assert not vocabulary.joint
    assert "▁'" in "".join(vocabulary.source.pieces)
    assert vocabulary.source.decode(vocabulary.source.encode(["The doctor’s house, Tom."])) == [
        "the doctor's house, tom."
    ]
    assert vocabulary.target.decode(vocabulary.target.encode(["Tom"])) == ["Tom"]


@pytest.mark.parametrize("model", ["bpe", "unigram"])
def test_subword_sampling_changes_the_pieces_repeatably_and_not_the_text(model):
    vocabulary = learnt(model=model)
    tagged = Sentences.of([[TAG, *ids] for ids in vocabulary.source.encode(SOURCES)])
    tokens = Tokens(tagged, Sentences.of(vocabulary.target.encode(TARGETS)), np.ones(100))
    first, again, second = (tokens.resegmented(vocabulary, 0.2, seed=1, epoch=epoch).source for epoch in (0, 0, 1))
    assert first.ids.tolist() == again.ids.tolist() != second.ids.tolist()
    assert (first.ids[first.offsets[:-1]] == TAG).all()
    assert vocabulary.source.decode([first[row].tolist() for row in range(100)]) == SOURCES
