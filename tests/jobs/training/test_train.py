import os
import signal
from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import load_file

from tests.support.lessons import Lesson, curve, notes
from tutti.jobs.errors import JobError
from tutti.jobs.files import read_json
from tutti.jobs.models.member import WEIGHTS, Member
from tutti.jobs.training import defaults
from tutti.jobs.training.checkpoints import checkpoints
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.jobs.training.train import train
from tutti.jobs.training.validation import Validation
from tutti.jobs.work import Work

on_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="only a CPU repeats itself bit for bit")


def summary(folder):
    return read_json(folder / "summary.json")


class CrashError(Exception):
    pass


@dataclass
class Interrupted(Work):
    at: int = 0
    politely: bool = False

    def progress(self, done, *_):
        if done == self.at and self.politely:
            os.kill(os.getpid(), signal.SIGTERM)
        elif done == self.at:
            raise CrashError


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"direction": "right-to-left", "init": "orthogonal"},
        {"architecture": "rnnsearch"},
        {"optimizer": "adam", "schedule": "inverse-sqrt", "init": "normal", "updates": 250},
    ],
)
def test_it_learns_to_translate(lesson, tmp_path, changes):
    lesson.train(tmp_path, **{"updates": 120, "dropout": 0.0} | changes)
    assert summary(tmp_path)["dev_bleu"] > 70
    assert Validation(Member.load(tmp_path), *lesson.dev.values()).bleu() == summary(tmp_path)["dev_bleu"]


def test_it_learns_the_other_way_with_a_vocabulary_for_each_side(tmp_path):
    lesson = Lesson.create(tmp_path, joint=False)
    member = Member.load(lesson.train(tmp_path / "run", direction="target-to-source", updates=120, dropout=0.0))
    assert member.network.source_embedding.num_embeddings == member.vocabulary.target.size != member.target.size
    assert summary(tmp_path / "run")["dev_bleu"] > 70


def test_a_language_model_learns_all_but_the_free_choices(lesson, tmp_path):
    settings = LanguageModelSettings(decoder_layers=1, width=32, updates=60, batch_tokens=200, keep_checkpoints=0)
    train(Work(tmp_path), settings=settings, **lesson.data | {"dev_source": None})
    assert 0.6 < summary(tmp_path)["dev_loss"] < 1.5
    assert not Member.load(tmp_path).network.encoder


@on_cpu
@pytest.mark.parametrize(
    ("threads", "politely", "changes"),
    [
        (1, False, {"subword_sampling": 0.1, "batch_tokens": 1500}),
        (2, False, {"batch_tokens": 500}),
        (1, True, {"architecture": "rnnsearch", "optimizer": "adam"}),
    ],
)
def test_a_resumed_run_ends_with_the_same_files(lesson, tmp_path, threads, politely, changes):
    torch.set_num_threads(threads)
    changes |= {"checkpoint_every": 3, "keep_checkpoints": 2, "validate_every": 5, "select": "loss"}
    whole, broken = lesson.train(tmp_path / "whole", **changes), tmp_path / "broken"
    handler = signal.getsignal(signal.SIGTERM)
    with pytest.raises(SystemExit if politely else CrashError):
        lesson.train(Interrupted(broken, at=8, politely=politely), **changes)
    assert signal.getsignal(signal.SIGTERM) == handler
    lesson.train(broken, **changes)
    assert f"Resumed at update {8 if politely else 6}." in notes(broken)
    assert [int(path.stem) for path in checkpoints(broken)] == [9, 12]
    for path in (WEIGHTS, "summary.json", checkpoints(whole)[0].relative_to(whole)):
        assert (broken / path).read_bytes() == (whole / path).read_bytes()


def test_the_seed_changes_the_result(lesson, tmp_path):
    first, second = (lesson.train(tmp_path / str(seed), seed=seed, updates=2) for seed in (1, 2))
    assert summary(first)["dev_loss"] != summary(second)["dev_loss"]


def test_a_loss_that_is_not_finite_fails_and_keeps_the_last_good_checkpoint(lesson, tmp_path, monkeypatch):
    def loss(self, batch, real=Likelihood.loss):
        value, curves = real(self, batch)
        return value * (torch.nan if batch.number == 7 else 1), curves

    monkeypatch.setattr(Likelihood, "loss", loss)
    with pytest.raises(JobError, match="not finite by update 8"):
        lesson.train(tmp_path, checkpoint_every=2, keep_checkpoints=1)
    (last,) = checkpoints(tmp_path)
    assert int(last.stem) == 6
    assert all(weight.isfinite().all() for weight in load_file(last).values())
    assert not (tmp_path / WEIGHTS).exists()


@pytest.mark.parametrize(("select", "stop", "chosen"), [("bleu", 8, 4), ("loss", 6, 2), ("last", 6, 6)])
def test_early_stopping_and_the_choice_of_weights(lesson, tmp_path, monkeypatch, select, stop, chosen):
    scores = iter([{"dev_loss": loss, "dev_bleu": bleu} for loss, bleu in [(1, 5), (2, 7), (3, 6), (4, 6)]])
    monkeypatch.setattr(Validation, "__call__", lambda _: next(scores))
    lesson.train(tmp_path, validate_every=2, checkpoint_every=2, keep_checkpoints=9, patience=2, select=select)
    assert (summary(tmp_path)["updates"], summary(tmp_path)["chosen_update"]) == (stop, chosen)
    assert (tmp_path / WEIGHTS).read_bytes() == checkpoints(tmp_path)[chosen // 2 - 1].read_bytes()
    assert "did not improve in 2 checks" in notes(tmp_path)


def test_a_continued_run_starts_from_its_parents_weights_and_shape(lesson, tmp_path):
    parent = lesson.train(tmp_path / "parent", direction="right-to-left", updates=30)
    child = lesson.train(tmp_path / "child", start=parent, width=64, updates=1, learning_rate=1e-6, max_length=12)
    assert Member.load(child).card == Member.load(parent).card
    assert curve(child, "dev_loss")[1] == pytest.approx(summary(parent)["dev_loss"], abs=0.01)
    assert "over 12 tokens: 133" in notes(child)


@pytest.mark.parametrize(
    ("budget", "updates"),
    [
        ({"epochs": 2.5}, 25),
        ({"updates": 999}, 999),
        ({"epochs": 2, "updates": 15}, 15),
        ({"epochs": 1, "updates": 15}, 10),
    ],
)
def test_the_budget_is_whichever_ends_first(budget, updates):
    settings = TrainSettings(**budget)
    assert defaults.choose_updates(settings, defaults.choose_epochs(settings, 10**6, False), per_epoch=10) == updates


def test_defaults_follow_the_corpus():
    settings, sizes = TrainSettings(), [20_000, 500_000, 5_000_000, 50_000_000, 250_000_000]
    assert [defaults.choose_shape(settings, size, None, 8000).width for size in sizes] == [128, 128, 256, 512, 1024]
    epochs = [defaults.choose_epochs(settings, size, False) for size in sizes]
    batches = [defaults.choose_batch_tokens(settings, count * size) for count, size in zip(epochs, sizes, strict=True)]
    assert epochs == sorted(epochs, reverse=True)
    assert batches == sorted(batches)
    assert 20_000 < batches[-1] < 50_000
