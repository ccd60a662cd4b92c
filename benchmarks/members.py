"""The corpora and the trained member that the benchmarks share. Each is made when it is first asked for."""

import random
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import CACHE, data
from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.jobs.work import Work

Pairs = list[tuple[str, str]]

SHAPE = {"encoder_layers": 3, "decoder_layers": 2, "width": 128, "heads": 4, "feed_forward": 512}
RECIPE = {"epochs": 5, "batch_tokens": 1500, "dropout": 0.05, "learning_rate": 0.01, "keep_checkpoints": 0}
RECIPE |= {"rotary": False}  # With rotary positions, CTranslate2 would have to compute an idle layer too.


def member() -> Path:
    """The folder of a member that is trained on Multi30k, which takes about five minutes on one core."""
    if not (folder := CACHE / "members" / "base").exists():
        print("Training a member.", file=sys.stderr)
        with drafting(folder) as draft:
            train_on(corpus("multi30k"), TrainSettings(**SHAPE, **RECIPE), draft)
            shutil.rmtree(Work(draft).scratch)
    return folder


def corpus(name: str, size: int | None = None) -> Path:
    """A folder with `vocabulary`, `tokens`, and `.source` and `.target` files of `train`, `dev` and `test`."""
    read, languages, usual_size = CORPORA[name]
    size = size or usual_size
    if not (folder := CACHE / "corpora" / f"{name}-{size}").exists():
        with drafting(folder) as draft:
            for part, pairs in read().items():
                write_lines(draft / f"{part}.source", [source for source, _ in pairs])
                write_lines(draft / f"{part}.target", [target for _, target in pairs])
            texts = read_lines(draft / "train.source"), read_lines(draft / "train.target")
            vocabulary = Vocabulary.learn(*texts, languages, VocabularySettings(size=size))
            vocabulary.save(draft / "vocabulary")
            Tokens.of(*texts, vocabulary).save(draft / "tokens")
    return folder


def train_on(corpus: Path, settings: LanguageModelSettings, folder: Path) -> None:
    from tutti.jobs.training.train import train

    train(
        Work(folder),
        settings=settings,
        tokens=corpus / "tokens",
        vocabulary=corpus / "vocabulary",
        dev_source=corpus / "dev.source" if isinstance(settings, TrainSettings) else None,
        dev_references=(corpus / "dev.target",),
        metric=MetricSettings(language=Vocabulary.load(corpus / "vocabulary").languages[1]),
    )


def _pairs(source: Path, target: Path) -> Pairs:
    return [pair for pair in zip(read_lines(source), read_lines(target), strict=True) if all(pair)]


def _multi30k() -> dict[str, Pairs]:
    stems = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
    return {
        part: _pairs(*(data("multi30k") / f"{stem}.{side}.gz" for side in ("en", "de"))) for part, stem in stems.items()
    }


def _paragraphs() -> dict[str, Pairs]:
    """Long sentences: Multi30k's captions, joined six at a time."""
    return {
        part: [tuple(map(" ".join, zip(*pairs[at : at + 6], strict=True))) for at in range(0, len(pairs), 6)]
        for part, pairs in _multi30k().items()
    }


def _tatoeba() -> dict[str, Pairs]:
    """Dev and test have 1,000 English sentences each, none of them in train."""
    pairs = _pairs(*(data("tatoeba-en-zh") / f"Tatoeba.cmn-en.{side}.gz" for side in ("en", "cmn")))
    held = random.Random(0).sample(sorted(dict(pairs).items()), 2000)
    sources = dict(held)
    return {"train": [pair for pair in pairs if pair[0] not in sources], "dev": held[:1000], "test": held[1000:]}


CORPORA = {
    "multi30k": (_multi30k, ("en", "de"), 4000),
    "paragraphs": (_paragraphs, ("en", "de"), 4000),
    "tatoeba": (_tatoeba, ("en", "zh"), 8000),
}


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    draft = folder.with_name(f"{folder.name}.draft")
    draft.mkdir(parents=True, exist_ok=True)
    yield draft
    draft.rename(folder)
