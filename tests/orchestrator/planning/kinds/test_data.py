import shutil
import sys
from pkgutil import resolve_name

import pytest

from tutti.jobs.data.settings import DataSettings
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import TAG, Vocabulary
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.work import Work, read_events
from tutti.orchestrator.planning.graph import Graph, Job
from tutti.orchestrator.planning.kinds.data import Data
from tutti.orchestrator.store.attempts import Attempt
from tutti.orchestrator.store.steps import Store

FILES = {
    "train.en": "a cat\na dog\nthe end",
    "train.de": "eine Katze\nein Hund\ndas Ende",
    "more.tsv": "a bird\tein Vogel\na cat\teine Katze",
    "dev.tsv": "The end.\tSchluss",
    "test.tsv": "A dog.\tEin Köter\nnew\tneu",
    "news": "ein Fisch\nSchluss!\nein Fisch",
}
BLOCK = {
    "languages": ["en", "de"],
    "train": [{"source": "train.en", "target": "train.de"}, {"file": "more.tsv", "weight": 3}],
    "dev": {"file": "dev.tsv"},
    "corpora": {
        "news": {"monolingual": "news"},
        "back": {"monolingual": "news", "translated_by": "reverse", "weight": 0.5},
        "distilled": {"monolingual": "news", "translated_by": "forward"},
    },
}


def shout(work, *, text):
    write_lines(work.folder / "translations.txt", map(str.upper, read_lines(text)))


@pytest.fixture
def plan(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def plan(**changes):
        graph = Graph(Store(tmp_path / "store"))
        settings = DataSettings.model_validate(BLOCK | changes, context={"folder": tmp_path})

        def translate(name, text):
            return graph.add(Job("shout", ""), name, text=text)

        return graph, Data(graph, settings, translate, "reverse".__eq__)

    return plan


def run(graph):
    graph.store.create()
    for step in graph.steps.values():
        (folder := graph.store.work(step.key)).mkdir()
        (resolve_name(step.job.function) if step.job.function else shout)(Work(folder), **step.arguments)
        Attempt(graph.store, step.key, folder).publish({})


def test_corpora_become_weighted_tagged_tokens_without_the_lines_of_dev(plan):
    graph, data = plan(vocabulary={"size": 9000})
    folder = data.tokens(["train", "back", "distilled"], data.vocabulary())
    monolingual = data.tokens(["news"], data.vocabulary(), monolingual=True)
    run(graph)
    tokens, vocabulary = Tokens.load(folder), Vocabulary.load(data.vocabulary())
    sources, targets = ([side[row].tolist() for row in range(len(side))] for side in (tokens.source, tokens.target))
    assert vocabulary.source.decode(sources) == ["a cat", "a dog", "a bird", "EIN FISCH", "ein Fisch"]
    assert vocabulary.target.decode(targets) == ["eine Katze", "ein Hund", "ein Vogel", "ein Fisch", "EIN FISCH"]
    assert [ids[0] == TAG for ids in sources] == [False, False, False, True, False]
    assert tokens.weights.tolist() == [1, 1, 3, 0.5, 1]
    assert (Tokens.load(monolingual).source, len(Tokens.load(monolingual))) == (None, 1)
    assert "lowered" in read_events(data.vocabulary())[0][0]["message"]


def test_a_new_test_set_retrains_nothing_unless_it_is_excluded(plan):
    before = plan()[1].text(["train"])
    graph, data = plan(test={"file": "test.tsv"})
    assert data.text(["train"]) == before
    overlap = data.unseen("test")
    run(graph)
    assert read_json(overlap / "unseen.json") == [1]
    excluding = [plan(test={name: {"file": "test.tsv"}}, filter={"exclude": name})[1] for name in "ab"]
    assert excluding[0].text(["train"]) == excluding[1].text(["train"]) != before
    assert excluding[0].unseen("a") is None


def test_keys_follow_contents_and_formats_but_not_names_or_weights(plan, tmp_path):
    def key(name, **more):
        shutil.copy(tmp_path / "more.tsv", tmp_path / name)
        return plan(train={"file": name, **more})[1].vocabulary()

    assert key("a.tsv") == key("b.txt", format="tsv") == key("c.tab", weight=2) != key("a.csv")


def test_check_finds_a_fault_in_any_corpus_in_use(plan, tmp_path):
    (tmp_path / "news").write_bytes(b"gut\nsch\xf6n")
    _, data = plan()
    data.text(["train"])
    data.inputs.check()
    data.text(["back"])
    with pytest.raises(InputError, match="news:2: "):
        data.inputs.check()


@pytest.mark.parametrize(
    ("names", "message"), [(["news"], "translated_by"), (["bak"], "Did you mean 'back'"), (["train"] * 2, "only once")]
)
def test_corpora_that_cannot_be_trained_on_are_refused(plan, names, message):
    _, data = plan()
    with pytest.raises(InputError, match=message):
        data.tokens(names, data.vocabulary())


def test_alignment_without_its_library_is_refused_at_planning(plan, monkeypatch):
    monkeypatch.setitem(sys.modules, "thot", None)
    plan()[1].vocabulary()
    with pytest.raises(InputError, match=r"`min_aligned` needs .*pip install sil-thot"):
        plan(filter={"min_aligned": 0.2})[1].vocabulary()
