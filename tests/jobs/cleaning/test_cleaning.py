import pickle
import random
from contextlib import suppress
from itertools import count

import pytest

from tutti.jobs.cleaning.job import clean
from tutti.jobs.data import corpus, reading
from tutti.jobs.data.leaks import find_unseen, hold_out
from tutti.jobs.data.reading import read_corpus, write_set
from tutti.jobs.data.settings import FilterSettings, TextSettings
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.work import Work


class Restarted(Work):
    """As on a cluster: shards travel by pickle, and the job then starts again from the top."""

    def run_shards(self, shards):
        if shards:
            pickle.loads(pickle.dumps(shards[-1])).run()
            raise InterruptedError


class Steps:
    """Runs each job in a folder of its own."""

    def __init__(self, root):
        self.folders = (root / str(number) for number in count())

    def folder(self):
        (folder := next(self.folders)).mkdir()
        return folder

    def run(self, job, **arguments):
        folder = self.folder()
        while True:
            with suppress(InterruptedError):
                job(Restarted(folder), **arguments)
                return folder

    def read(self, pairs, target_language="de"):
        folder = self.folder()
        for side, lines in zip("st", zip(*pairs, strict=True), strict=True):
            write_lines(folder / side, lines)
        parts = (TextSettings(source=folder / "s", target=folder / "t"),)
        return self.run(read_corpus, parts=parts, languages={"source": "en", "target": target_language})

    def set(self, *sides):
        write_set(folder := self.folder(), sides)
        return folder

    def clean(self, pairs, held_out=(), target_language="de", **settings):
        text = self.read(pairs, target_language)
        folder = self.run(clean, corpus=text, settings=FilterSettings(**settings), held_out=held_out)
        return pairs_in(folder, "target"), read_json(folder / "summary.json")

    def hold_out(self, pairs, size, seed=0, apart_from=()):
        return self.run(hold_out, corpus=self.read(pairs), size=size, seed=seed, apart_from=apart_from)


@pytest.fixture
def steps(tmp_path):
    return Steps(tmp_path)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_LINES", 50)
    monkeypatch.setattr(corpus, "SHARD_LINES", 100)


def pairs_in(folder, target="reference0"):
    return list(zip(read_lines(folder / "source.txt"), read_lines(folder / f"{target}.txt"), strict=True))


def translations(size):
    """Distinct pairs, word for word, in a language whose words follow each other by a rule."""
    rng, sentences = random.Random(0), {}
    while len(sentences) < size:
        words = [rng.randrange(60)]
        for _ in range(rng.randrange(5, 9)):
            words.append((words[-1] + rng.randrange(1, 4)) % 60)
        sentences[tuple(words)] = None
    return [tuple(" ".join(f"{side}{word}" for word in words) for side in "st") for words in sentences]


def test_by_default_only_empty_duplicate_and_overlong_pairs_go(steps):
    kept = [("a", "b " * 249 + "b"), ("A", "b\rc\u2028d"), ("...", "?"), ("a", "x" * 999)]
    pairs, summary = steps.clean([*kept, ("", "b"), ("a", "\xa0\t"), kept[1], ("a " * 251, "b")])
    assert pairs == kept
    assert (summary["read"], summary["dropped"]) == (8, {"empty": 2, "max_words": 1, "duplicates": 1})
    assert summary["examples"]["duplicates"] == [{"source": "A", "target": "b\rc\u2028d"}]


def test_length_and_ratio_count_chinese_words(steps):
    pairs = [("a b c", "我们学习中文"), ("a b c", "图书馆"), ("a b c", "我们学习" * 5), ("a b c", "我们学习" * 4)]
    kept, summary = steps.clean(pairs, target_language="zh", min_words=3, max_words=9, max_ratio=2)
    assert kept == pairs[:1]
    assert summary["dropped"] == {"min_words": 1, "max_words": 1, "max_ratio": 1}


def test_held_out_lines_go_whichever_side_matches(steps):
    dev = steps.set(["A dog runs."], ["Ein Hund rennt."], ["Ein Hund läuft."])
    pairs = [("a dog, runs!", "x"), ("x", "EIN HUND LÄUFT"), ("Ein Hund rennt", "x"), ("A dog runs off.", "x")]
    assert steps.clean(pairs, held_out=(dev,))[0] == pairs[3:]


def test_a_filter_that_leaves_nothing_names_its_rule(steps):
    with pytest.raises(InputError, match="after the rule `min_words`"):
        steps.clean([("a", "b"), ("", "c")], min_words=3, min_aligned=0.3)


def test_the_aligner_drops_mismatched_pairs(steps):
    pairs = translations(600)
    others = [next(t for _, t in pairs[20 * i :] if not {*t.split()} & {*pairs[i][1].split()}) for i in range(20)]
    mismatched = [(source, other) for (source, _), other in zip(pairs, others, strict=False)]
    kept, summary = steps.clean([*pairs, *mismatched, ("qwe rtz", "asd fgh")], min_aligned=0.3)
    assert kept == pairs
    assert summary["dropped"] == {"min_aligned": 21}


def test_perplexity_drops_its_share_and_word_salad_first(steps):
    pairs = translations(570)
    salad = [(source, " ".join(reversed(target.split()))) for source, target in pairs[:30]]
    assert steps.clean(salad + pairs, drop_worst_perplexity=0.05)[0] == pairs


def test_every_rule_copes_with_a_single_pair(steps):
    assert steps.clean([("a b", "c d")], drop_worst_perplexity=0.05)[0] == [("a b", "c d")]
    with pytest.raises(InputError, match="after the rule `min_aligned`"):
        steps.clean([("a", "c d e f")], min_aligned=0.9)


def test_shards_change_nothing(steps, request):
    pairs = translations(300) * 2
    rules = {"min_words": 7, "min_aligned": 0.3}
    whole, holdout = steps.clean(pairs, **rules)[0], pairs_in(steps.hold_out(pairs, 20))
    request.getfixturevalue("small_shards")
    assert len(corpus.shards_of(steps.read(pairs))) == 6
    assert steps.clean(pairs, **rules)[0] == whole
    assert pairs_in(steps.hold_out(pairs[::-1], 20)) == holdout


@pytest.mark.usefixtures("small_shards")
def test_no_line_moves_from_training_into_a_holdout_as_the_corpus_grows(steps):
    pairs, trained = [*translations(400), ("", "x")], set()
    for size in (100, 150, 401):
        dev = steps.hold_out(pairs[:size] * 2, 30)
        test = steps.hold_out(pairs[:size] * 2, 30, seed=2, apart_from=(dev,))
        held = {*pairs_in(dev), *pairs_in(test)}
        assert len(held) == 60
        assert held <= set(pairs[:400]) - trained
        trained |= set(steps.clean(pairs[:size], held_out=(dev, test))[0])
        assert not held & trained


def test_a_holdout_must_leave_something(steps):
    with pytest.raises(InputError, match="only 2 distinct"):
        steps.hold_out([("a", "b"), ("A!", "c"), ("d", "e")], 2)


def test_overlap_with_training_is_counted(steps):
    test = steps.set(["One.", "Two", "Three", ""], ["x", "ZWEI", "Drei", ""])
    folder = steps.run(find_unseen, lines=test, corpora=(steps.read([("one", "eins"), ("2", "zwei")]),))
    assert read_json(folder / "summary.json") == {"lines": 4, "seen": 2}
    assert read_json(folder / "unseen.json") == [2, 3]
