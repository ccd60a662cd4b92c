import random
from itertools import zip_longest

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nltk.translate.nist_score import corpus_nist
from sacrebleu.metrics import BLEU, CHRF, TER
from sacrebleu.metrics.lib_ter import translation_edit_rate

from tutti.jobs.metrics import base, ngrams
from tutti.jobs.metrics.nist import Nist
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.shifts import edit_counts
from tutti.jobs.metrics.table import METRICS, metric
from tutti.jobs.metrics.tokens import SymbolIds, word_splitter

GERMAN = MetricSettings(language="de")
PIECES = [
    *"aab A1  ..,-'&\n\t\u00a0ΣİßⅧ。，中文の😀“",
    " a",
    " b ",
    "'s",
    "&amp;",
    "&quot;",
    "<skipped>",
    "3.5",
    "the ",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
SETTINGS = st.builds(
    MetricSettings,
    language=st.sampled_from(["de", "zh-CN"]),
    tokenize=st.sampled_from(["auto", "auto", "none", "intl", "char"]),
    lowercase=st.booleans(),
    ter_case_sensitive=st.booleans(),
)
PROPERTY = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def sacrebleu(name, options, sentence=False):
    if name == "bleu":
        return BLEU(options.lowercase, force=True, tokenize=options.tokenizer, effective_order=sentence)
    if name.startswith("chrf"):
        return CHRF(word_order=name.count("+"), lowercase=options.lowercase)
    han = options.language == "zh-CN"
    return TER(normalized=han, asian_support=han, case_sensitive=options.ter_case_sensitive)


def words(rng, length, vocabulary):
    return [f"w{int(vocabulary ** rng.random())}" for _ in range(length)]


def reordered(rng, sentence, vocabulary):
    sentence = list(sentence)
    for _ in range(rng.randrange(5)):
        start, end = sorted(rng.choices(range(len(sentence) + 1), k=2))
        moved, sentence[start:end] = sentence[start:end], words(rng, rng.randrange(3), vocabulary)
        place = rng.randrange(len(sentence) + 1)
        sentence[place:place] = moved[: rng.randrange(30)]
    return sentence


@pytest.mark.parametrize("tokenizer", ["13a", "zh"])
@settings(PROPERTY, max_examples=300)
@given(text=TEXTS | st.text())
@example(text=".5 and 5.")
@example(text="hy-\nphen")
def test_tokens_are_sacrebleus(tokenizer, text):
    assert word_splitter(tokenizer)(text) == BLEU(tokenize=tokenizer).tokenizer(text.rstrip()).split()


@pytest.mark.parametrize("name", ["bleu", "chrf", "chrf++", "ter"])
@PROPERTY
@given(st.lists(st.tuples(TEXTS, TEXTS, TEXTS, TEXTS), min_size=1, max_size=4), st.integers(1, 3), SETTINGS)
@example([("it's.", "it's.", "", "")], 1, MetricSettings(language="zh-CN"))
def test_scores_are_sacrebleus(name, rows, count, options):
    texts, *references = list(zip(*rows, strict=True))[: 1 + count]
    ours, theirs = metric(name, options), sacrebleu(name, options)
    statistics = ours.statistics(texts, references)
    present = [[line for line in row[1 : 1 + count] if line.strip()] or [row[1]] for row in rows]
    with_gaps = list(zip_longest(*present))
    assert statistics.tolist() == theirs._extract_corpus_statistics(texts, with_gaps)
    expected = theirs.corpus_score(texts, with_gaps).score
    assert ours.score(statistics) == expected
    assert ours.corpus(statistics.sum(axis=0)) == pytest.approx(expected, rel=1e-12)
    assert ours.signature(base.count_references(references)) == theirs.get_signature().format()
    each = [sacrebleu(name, options, True).sentence_score(*pair).score for pair in zip(texts, present, strict=True)]
    assert ours.sentence(statistics) == pytest.approx(each, rel=1e-12)


@pytest.mark.parametrize("name", ["bleu", "chrf", "chrf++", "ter"])
@settings(PROPERTY, max_examples=50)
@given(st.lists(st.lists(TEXTS, min_size=1, max_size=4), max_size=3), SETTINGS)
def test_pairwise_scores_are_sacrebleus(name, lists, options):
    theirs = sacrebleu(name, options, sentence=True)
    for texts, matrix in zip(lists, metric(name, options).pairwise(lists), strict=True):
        expected = [[theirs.sentence_score(text, [other]).score for other in texts] for text in texts]
        assert matrix == pytest.approx(np.array(expected), rel=1e-12)


@pytest.mark.parametrize("name", METRICS)
def test_blocks_change_nothing(name, monkeypatch):
    rng = random.Random(0)
    lists = [[" ".join(words(rng, rng.randrange(15), 12)) for _ in range(6)] for _ in range(5)]
    references, owners = [[texts[0] for texts in lists]], np.array(rng.choices(range(5), k=30))
    texts, ours = [text for texts in lists for text in texts], metric(name, GERMAN)
    whole = ours.statistics(texts, references, owners), list(ours.pairwise(lists))
    monkeypatch.setattr(base, "BLOCK_CHARACTERS", 70)
    monkeypatch.setattr(ngrams, "MATRIX_CELLS", 20)
    assert np.array_equal(ours.statistics(texts, references, owners), whole[0])
    assert np.array_equal(list(ours.pairwise(lists)), whole[1])
    assert np.array_equal(whole[0][7], ours.statistics([texts[7]], references, owners[7:8])[0])


def test_keys_too_wide_to_pack_sort_the_same():
    keys, positions = np.array([1 << 60, 5, 1 << 60, 5]), np.array([90, 70, 10, 80])
    assert [part.tolist() for part in ngrams._sorted(keys, positions)] == [[5, 5, 1 << 60, 1 << 60], [70, 80, 10, 90]]


def test_shifts_are_sacrebleus_beyond_the_band_and_the_limit_on_candidates():
    rng, pairs = random.Random(1), []
    for length, vocabulary, count in [(6, 4, 300), (15, 10, 150), (40, 3, 3), (45, 300, 15), (90, 3000, 4)]:
        for _ in range(count):
            reference = words(rng, rng.randint(length // 2, length), vocabulary)
            pairs.append((reordered(rng, reference, vocabulary), reference))
    pairs += [(words(rng, n, 30), words(rng, m, 30)) for n, m in [(1, 120), (2, 130), (3, 70), (90, 4), (0, 3), (3, 0)]]
    tokens, rows = SymbolIds.of_words(side for pair in pairs for side in pair), 2 * np.arange(len(pairs))
    expected = [translation_edit_rate(*pair)[0] for pair in pairs]
    assert edit_counts(tokens.ids, tokens.offsets, rows, rows + 1).tolist() == expected


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("seed", range(5))
def test_nist_is_nltks(count, seed):
    rng = random.Random(seed)
    originals = [words(rng, rng.randrange(14), 20) for _ in range(40)]
    texts, *references = ([reordered(rng, each, 20) for each in originals] for _ in range(1 + count))
    ours = metric("nist", GERMAN)
    statistics = ours.statistics([*map(" ".join, texts)], [[*map(" ".join, file)] for file in references])
    present = [list(filter(None, row)) or [[]] for row in zip(*references, strict=True)]
    assert ours.score(statistics) == pytest.approx(corpus_nist(present, texts), rel=1e-12)


def test_nist_takes_information_from_a_corpus_and_has_a_score_for_short_texts():
    nist = Nist(GERMAN, ["a a a b", "a a a a"])
    statistics = nist.statistics(["b", "a", "", "new"], [["b", "a", "a", "new"]])
    assert nist.sentence(statistics) == pytest.approx([3, np.log2(8 / 7), 0, 3])


def test_texts_and_references_must_be_as_many():
    with pytest.raises(ValueError, match="2 texts do not fit"):
        metric("bleu", GERMAN).statistics(["a", "b"], [["a"]])


@pytest.mark.parametrize(
    ("language", "tokenizer"), [("de", "13a"), ("no", "13a"), ("zh_TW", "zh"), ("cmn", "zh"), ("th", "char")]
)
def test_the_tokenizer_follows_the_language(language, tokenizer):
    assert MetricSettings(language=language).tokenizer == tokenizer


@pytest.mark.parametrize(
    ("language", "line"), [("bo", "ང་ཇ་འཐུང་གི་ཡིན།"), ("dz", "ང་ཁྱིམ་ནང་འགྱོ་དོ།"), ("shn", "ၵဝ်ၵိၼ်ၶဝ်ႈယဝ်ႉ"), ("ii", "ꉢꋚꋠꀐ")]
)
def test_a_text_without_spaces_has_full_marks_against_itself(language, line):
    bleu = metric("bleu", MetricSettings(language=language))
    assert bleu.score(bleu.statistics([line], [[line]])) == pytest.approx(100)
