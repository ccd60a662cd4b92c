import gzip
import math
import random
from collections import Counter, defaultdict

import pytest

from tutti.jobs.errors import InputError
from tutti.jobs.nbest import NBest
from tutti.jobs.ngram.estimation import estimate
from tutti.jobs.ngram.scoring import NgramModel
from tutti.jobs.ngram.settings import MODEL, NgramScore
from tutti.jobs.ngram.training import adopt
from tutti.jobs.work import Work, read_events

rng = random.Random(0)
WORDS = [f"w{rank}" for rank in range(400)]
LINES = [
    " ".join(rng.choices(WORDS, [1 / (n + 1) ** 1.3 for n in range(400)], k=rng.randrange(9))) for _ in range(1500)
]


def estimated(folder, lines, order, **options):
    estimate(Work(folder), lambda: [lines[:100], lines[100:]] if lines[100:] else [lines], order, **options)
    return folder / MODEL


def textbook(lines, order):
    """Each n-gram's probability, straight from the definitions."""
    counts = Counter()
    for words in (["<s>", *line.split(), "</s>"] for line in lines):
        counts.update(tuple(words[max(0, end - order) : end]) for end in range(2, len(words) + 1))
    for length in range(order, 1, -1):
        counts.update([ngram[1:] for ngram in counts if len(ngram) == length])
    probabilities = {(): 1 / (1 + sum(len(ngram) == 1 for ngram in counts))}
    for length in range(1, order + 1):
        ngrams = {ngram: count for ngram, count in counts.items() if len(ngram) == length}
        n = Counter(ngrams.values())
        discount = {k: k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)}
        total, freed = defaultdict(int), defaultdict(float)
        for ngram, count in ngrams.items():
            total[ngram[:-1]] += count
            freed[ngram[:-1]] += discount[min(count, 3)]
        for ngram, count in ngrams.items():
            mass = count - discount[min(count, 3)] + freed[ngram[:-1]] * probabilities[ngram[1:]]
            probabilities[ngram] = mass / total[ngram[:-1]]
    return {" ".join(ngram): math.log10(p) for ngram, p in probabilities.items() if ngram}


@pytest.mark.parametrize(("order", "partitions"), [(2, 1), (3, 7), (4, 1)])
def test_probabilities_are_those_of_modified_kneser_ney(tmp_path, order, partitions):
    rows = [
        line.split("\t") for line in estimated(tmp_path, LINES, order, partitions=partitions).read_text().split("\n")
    ]
    found = {row[1]: float(row[0]) for row in rows if len(row) > 1 and row[1] not in ("<s>", "<unk>")}
    assert found == pytest.approx(textbook(LINES, order), abs=1e-6)


@pytest.mark.parametrize(("order", "prune", "partitions"), [(3, False, 1), (6, False, 5), (5, True, 5)])
def test_kenlm_finds_that_every_history_sums_to_one(tmp_path, order, prune, partitions):
    model = NgramModel.load(estimated(tmp_path, LINES, order, prune=prune, partitions=partitions)).model
    words = [*set(" ".join(LINES).split()), "unknown", "</s>"]
    for history in [*LINES[:12], *(line.rpartition(" ")[0] for line in LINES[:12]), "unknown w0"]:
        total = sum(10 ** list(model.full_scores(f"{history} {word}", eos=False))[-1][0] for word in words)
        assert total == pytest.approx(1, abs=1e-5)


def test_pruning_leaves_out_longer_singletons_only(tmp_path):
    text = estimated(tmp_path, ["a b c", "a b d"], 3, prune=True).read_text()
    assert "ngram 2=6\nngram 3=1\n" in text
    assert "\t<s> a b\n" in text


@pytest.mark.parametrize("lines", [["a"], [""], ["a <s> b </s> <unk>", "a b"]])
def test_a_tiny_corpus_gets_fallback_discounts(tmp_path, lines):
    logprobs, _ = NgramModel.load(estimated(tmp_path, lines, 6, partitions=3)).score([lines[-1], "x y z"])
    assert 0 > logprobs[0] > logprobs[1] > -20
    assert "0.5, 1 and 1.5" in read_events(tmp_path)[0][0]["message"]


def test_the_feature_splits_candidates_as_the_model_was_split(tmp_path):
    feature = NgramScore(model=estimated(tmp_path, ["好 , git"] * 3, 3), tokens="words", lowercase=True).load()
    columns = feature(NBest.of([["好,Git", "Git好", "坏\0坏", ""]]))
    assert columns["logprob"].argmax() == 0
    assert columns["logprob"] / columns["per_token"] == pytest.approx([4, 3, 3, 1])
    assert columns["unknown"].tolist() == [0, 0, 2, 0]


def test_a_users_model_is_uncompressed_and_checked(tmp_path):
    arpa, own = estimated(tmp_path, LINES, 2).read_bytes(), tmp_path / "own.gz"
    (folder := tmp_path / "step").mkdir()
    own.write_bytes(gzip.compress(arpa[:500]))
    with pytest.raises(InputError, match=r"own\.gz: not an ARPA"):
        adopt(Work(folder), model=own)
    own.write_bytes(gzip.compress(arpa))
    adopt(Work(folder), model=own)
    assert (folder / MODEL).read_bytes() == arpa
