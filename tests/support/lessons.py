"""The toy language pair as the training jobs take it, and a very small member to train on it."""

from dataclasses import dataclass
from pathlib import Path

from tests.support.toy import pairs
from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.lines import write_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.training.settings import TrainSettings
from tutti.jobs.training.train import train
from tutti.jobs.work import Work, read_events

SMALL = {"encoder_layers": 1, "decoder_layers": 1, "width": 32, "heads": 2, "feed_forward": 64}
BRIEF = {"updates": 12, "batch_tokens": 200, "dropout": 0.1, "keep_checkpoints": 0}


@dataclass(frozen=True)
class Lesson:
    folder: Path

    @classmethod
    def create(cls, folder, **vocabulary):
        """Every third pair is two joined, so that lengths differ."""
        found = pairs(420)
        joined = [tuple(map(" ".join, zip(found[i], found[i - 1], strict=True))) for i in range(21, 420, 3)]
        sources, targets = zip(*found[20:], *joined, strict=True)
        learnt = Vocabulary.learn(sources, targets, ("en", "de"), VocabularySettings(**{"size": 420} | vocabulary))
        learnt.save(folder / "vocabulary")
        Tokens.of(sources, targets, learnt).save(folder / "tokens")
        for name, lines in zip(("dev.en", "dev.de"), zip(*found[:20], strict=True), strict=True):
            write_lines(folder / name, lines)
        return cls(folder)

    @property
    def dev(self):
        references, metric = (self.folder / "dev.de",), MetricSettings(language="de")
        return {"dev_source": self.folder / "dev.en", "dev_references": references, "metric": metric}

    @property
    def data(self):
        return self.dev | {"tokens": self.folder / "tokens", "vocabulary": self.folder / "vocabulary"}

    def train(self, work, start=None, needed_checkpoints=0, **changes):
        work = work if isinstance(work, Work) else Work(work)
        work.folder.mkdir(parents=True, exist_ok=True)
        settings = TrainSettings(**SMALL | BRIEF | changes)
        train(work, settings=settings, start=start, needed_checkpoints=needed_checkpoints, **self.data)
        return work.folder


def curve(folder, name):
    points = [event for event in read_events(folder)[0] if name in event.get("metrics", ())]
    return {point["step"]: point["metrics"][name] for point in points}


def notes(folder):
    return " ".join(event["message"] for event in read_events(folder)[0] if event["event"] == "note")
