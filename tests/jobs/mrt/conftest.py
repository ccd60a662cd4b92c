"""A toy language pair, and members that have half learnt it."""

import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.files import read_json
from tutti.jobs.lines import write_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.mrt.finetune import mrt
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.settings import TrainSettings
from tutti.jobs.training.train import train
from tutti.jobs.work import Work

WORDS = dict(zip(["one", "two", "three", "four", "five", "six", "seven", "eight"], "一二三四五六七八", strict=True))


@dataclass(frozen=True)
class Toy:
    folder: Path

    @property
    def data(self):
        return {
            "tokens": self.folder / "tokens",
            "dev_source": self.folder / "dev.en",
            "dev_references": (self.folder / "dev.zh",),
            "metric": MetricSettings(language="zh"),
        }

    @cache  # noqa: B019
    def member(self, architecture="transformer", direction="left-to-right"):
        shape = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "heads": 2, "feed_forward": 64}
        updates = 42 if architecture == "transformer" else 40
        budget = {"updates": updates, "batch_tokens": 200, "learning_rate": 0.01, "keep_checkpoints": 0}
        settings = TrainSettings(architecture=architecture, direction=direction, **shape, **budget)
        work = Work(self.folder / f"{architecture}-{direction}")
        train(work, settings=settings, vocabulary=self.folder / "vocabulary", **self.data)
        return work.folder

    def arguments(self, start=None, **settings):
        # Large batches of samples near the greedy output, so that a few updates show a gain above the noise.
        usual = {"updates": 20, "batch_sentences": 48, "samples": 8, "temperature": 0.5, "learning_rate": 2e-3}
        settings = MrtSettings(**usual | settings)
        return {"settings": settings, "start": start or self.member(), "decode": DecodeSettings(beam=1), **self.data}

    def finetune(self, work, start=None, **settings):
        mrt(work, **self.arguments(start, **settings))
        return read_json(work.folder / "summary.json")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("toy"), random.Random(0)
    sentences = [sorted(rng.sample(list(WORDS), rng.randint(4, 6)), key=list(WORDS).index) for _ in range(700)]
    sources, targets = [*map(" ".join, sentences)], ["".join(map(WORDS.get, words)) for words in sentences]
    vocabulary = Vocabulary.learn(sources, list(WORDS.values()), ("en", "zh"), VocabularySettings(size=320))
    vocabulary.save(folder / "vocabulary")
    Tokens.of(sources[100:], targets[100:], vocabulary).save(folder / "tokens")
    write_lines(folder / "dev.en", sources[:100])
    write_lines(folder / "dev.zh", targets[:100])
    return Toy(folder)
