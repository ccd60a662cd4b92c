"""Whether this process's device trains, searches and scores as plain PyTorch does on the CPU, and how fast it is."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Tokens
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.decoding.beam import Beam
from tutti.jobs.decoding.ensemble import Ensemble
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.decoding.search import search
from tutti.jobs.errors import JobError
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.choice import default_device
from tutti.jobs.models.devices.gpu.diagnosis import installed
from tutti.jobs.models.member import Member
from tutti.jobs.training.batches import Examples
from tutti.jobs.training.course import Course, new_member
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.loop import Loop
from tutti.jobs.training.settings import TrainSettings
from tutti.jobs.work import Work

WORDS = {"one": "eins", "two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
SMALL = TrainSettings(encoder_layers=1, decoder_layers=1, width=32, heads=2, updates=10, batch_tokens=200, dropout=0)
TOLERANCE = 0.05
"""In nats a token. Sixteen bits are off by less, and a fault by far more."""


def self_check(folder: Path, device: Device | None = None) -> dict[str, Any]:
    """Plain data. `problems` says in sentences what is wrong. `folder` is for scratch files."""
    driver = installed()
    report = {"torch": str(torch.__version__), "cuda": torch.version.cuda, "driver": driver and driver.driver}
    found: dict[str, Any] = {"problems": []}
    try:
        device = device or default_device()
        found |= device.describe()
        found["differences"] = _differences(folder, device)
        found["problems"] += [
            f"The {name} differs from the CPU's by {nats:.2f} nats a token."
            for name, nats in found["differences"].items()
            if not nats <= TOLERANCE
        ]
        found |= _speed(folder, device)
    except Exception as error:  # Whatever a broken machine raises is the finding.
        found["problems"].append(str(error) if isinstance(error, JobError) else f"{type(error).__name__}: {error}")
    return report | found


def _differences(folder: Path, device: Device) -> dict[str, float]:
    """In nats a token. Sixteen bits may break a tie the other way, so the CPU scores what the device has found."""
    examples, vocabulary, texts = _corpus(100, longest=6)
    ours, plain = members = [new_member(SMALL, examples, vocabulary, each) for each in (device, Device())]
    losses = [_train(folder, member, SMALL, examples)[0] for member in members]
    ours.load_weights(plain.weights())
    sources, ensemble = plain.source.encode(texts[:4]), Ensemble([ours.frozen()], [1], "probabilities")
    with device.inference(half=True):
        found = search(ensemble, [sources], np.full(len(sources), 8), Beam(ensemble, len(sources), 4))
    given, lists = [sources[owner] for owner in found.owners], [[ids] for ids in found.tokens]
    forced, expected = (Scorer(member).score(given, lists) for member in members)
    lengths = [len(ids) + 1 for ids in found.tokens]
    return {
        "training loss": abs(losses[0] - losses[1]),
        "search": float(np.max(abs(found.logprobs - expected) / lengths)),
        "forced score": float(np.max(abs(forced - expected) / lengths)),
    }


def _speed(folder: Path, device: Device) -> dict[str, Any]:
    """In training, with a model and a batch that fill the device."""
    tokens = min(device.pass_tokens, 16384)
    settings = TrainSettings(preset="tiny" if tokens <= 2048 else "base", updates=4, batch_tokens=tokens)
    examples, vocabulary, _ = _corpus(tokens // 20, longest=50)
    speed = _train(folder, new_member(settings, examples, vocabulary, device), settings, examples)[1]
    return {"model": settings.preset, "tokens_per_second": round(speed)}


def _corpus(count: int, longest: int) -> tuple[Examples, Vocabulary, list[str]]:
    rng = np.random.default_rng(0)
    sentences = [rng.choice(list(WORDS), rng.integers(1, longest)).tolist() for _ in range(count)]
    sources, targets = [" ".join(each) for each in sentences], [" ".join(map(WORDS.__getitem__, s)) for s in sentences]
    vocabulary = Vocabulary.learn(sources, targets, ("en", "de"), VocabularySettings(size=336))
    return Examples(Tokens.of(sources, targets, vocabulary), "left-to-right"), vocabulary, sources


def _train(folder: Path, member: Member, settings: TrainSettings, examples: Examples) -> tuple[float, float]:
    """The loss over all the updates but the first, which warms the device up, and their target tokens a second."""
    course = Course.of(settings, member, examples, dev_tokens=1, continues=False)
    batches, recipe = course.batches, course.recipe
    member.network.train()
    with Gradients(Work(folder), member, course.loss, recipe) as gradients:
        loop, marks = Loop(Work(folder), member, gradients, batches, recipe, validate=dict), []
        for number in range(recipe.updates):
            loop.update(batches[number])
            marks.append((float(loop.sums.totals["train_loss"]), loop.sums.tokens, time.perf_counter()))
    loss, tokens, seconds = np.subtract(marks[-1], marks[0]).tolist()
    return loss / tokens, tokens / seconds
