import os
import signal
import threading
from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import load_file

from tests.support.lessons import Lesson, curve, notes
from tests.support.toy import pairs
from tests.support.untrained import make_member
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.errors import JobError
from tutti.jobs.files import read_json
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.nbest import NBest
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
        {"rotary": False, "consistency": 1, "dropout": 0.05},
        {"optimizer": "adam", "schedule": "inverse-sqrt", "init": "normal", "updates": 250},
    ],
)
def test_it_learns_to_translate(lesson, tmp_path, changes):
    lesson.train(tmp_path, **{"updates": 120, "dropout": 0.0} | changes)
    assert summary(tmp_path)["dev_bleu"] > 70
    assert Validation(load_member(tmp_path), *lesson.dev.values()).score("bleu") == summary(tmp_path)["dev_bleu"]


def test_it_learns_the_other_way_with_a_vocabulary_for_each_side(tmp_path):
    lesson = Lesson.create(tmp_path, joint=False)
    member = load_member(lesson.train(tmp_path / "run", direction="target-to-source", updates=120, dropout=0.0))
    assert member.network.source_embedding.num_embeddings == member.vocabulary.target.size != member.target.size
    assert summary(tmp_path / "run")["dev_bleu"] > 70


@pytest.mark.parametrize("direction", ["left-to-right", "right-to-left"])
def test_a_member_that_learnt_both_directions_translates_and_scores_the_way_back(lesson, tmp_path, direction):
    member = load_member(lesson.train(tmp_path, both_directions=True, direction=direction, updates=200, dropout=0.0))
    assert summary(tmp_path)["dev_bleu"] > 70
    sources, targets = zip(*pairs(20), strict=True)
    lists = NBest.of([[target, targets[index - 1]] for index, target in enumerate(targets)], sources)
    right, wrong = Scorer(member, back=True)(lists)["per_token"].reshape(-1, 2).T
    assert right.mean() > -0.5
    assert (right > wrong).mean() >= 0.9
    assert load_member(lesson.train(tmp_path / "child", start=tmp_path, updates=1)).back_tag is None


def test_the_way_back_needs_a_joint_vocabulary_and_training(tmp_path):
    lesson = Lesson.create(tmp_path, joint=False)
    with pytest.raises(JobError, match="joint vocabulary"):
        lesson.train(tmp_path / "run", both_directions=True)
    with pytest.raises(JobError, match="both_directions: true"):
        Scorer(make_member(), back=True)


def test_a_language_model_learns_all_but_the_free_choices(lesson, tmp_path):
    settings = LanguageModelSettings(decoder_layers=1, width=32, updates=60, batch_tokens=200, keep_checkpoints=0)
    train(Work(tmp_path), settings=settings, **lesson.data | {"dev_source": None})
    assert 0.6 < summary(tmp_path)["dev_loss"] < 1.5
    assert not load_member(tmp_path).network.encoder


@on_cpu
@pytest.mark.parametrize(
    ("threads", "politely", "changes"),
    [
        (1, False, {"subword_sampling": 0.1, "batch_tokens": 1500}),
        (2, False, {"batch_tokens": 500, "consistency": 1, "both_directions": True}),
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


def test_on_a_gpu_a_run_is_saved_and_resumes_to_the_same_loss(lesson, tmp_path, booked):
    changes = {"updates": 4, "checkpoint_every": 2, "keep_checkpoints": 2, "select": "loss"}
    whole = lesson.train(tmp_path / "whole", **changes)
    with pytest.raises(CrashError):
        lesson.train(Interrupted(tmp_path, at=3), **changes)
    assert "Resumed at update 2" in notes(lesson.train(tmp_path, **changes))
    assert summary(tmp_path)["dev_loss"] == pytest.approx(summary(whole)["dev_loss"], abs=0.01)


def test_training_goes_on_while_a_checkpoint_is_written_and_a_failed_write_fails_the_run(lesson, tmp_path, monkeypatch):
    class Observed(Work):
        def progress(self, done, *_):
            if done == 4:
                moved_on.set()

    def slow(folder, update, weights, keep):
        before = {name: weight.clone() for name, weight in weights.items()}
        assert moved_on.wait(60)
        torch.testing.assert_close(weights, before, atol=0, rtol=0)
        raise OSError("full")

    moved_on = threading.Event()
    monkeypatch.setattr("tutti.jobs.training.loop.add_checkpoint", slow)
    with pytest.raises(OSError, match="full"):
        lesson.train(Observed(tmp_path), updates=4, checkpoint_every=2, keep_checkpoints=1)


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


@on_cpu
def test_a_run_with_few_checks_still_has_a_curve_of_dev_loss_and_the_same_weights(lesson, tmp_path):
    filled = lesson.train(tmp_path / "filled", updates=40, batch_tokens=400)
    bare = lesson.train(tmp_path / "bare", updates=40, batch_tokens=400, validate_every=40)
    assert [list(curve(folder, "dev_loss")) for folder in (filled, bare)] == [[10, 20, 30, 40], [40]]
    assert (filled / WEIGHTS).read_bytes() == (bare / WEIGHTS).read_bytes()


def test_a_continued_run_starts_from_its_parents_weights_and_shape(lesson, tmp_path):
    parent = lesson.train(tmp_path / "parent", direction="right-to-left", updates=30)
    child = lesson.train(tmp_path / "child", start=parent, width=64, updates=1, learning_rate=1e-6, max_length=12)
    assert load_member(child).card == load_member(parent).card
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


@pytest.mark.parametrize(
    ("tokens", "changes", "expected"),
    [
        (20_000, {}, (128, 31.9, 639, 989, 0.15, 0.008, 49, 0.2, 0.9046, 989, 19)),
        (500_000, {}, (128, 19.69, 2510, 3918, 0.16, 0.006762, 195, 0.2, 0.95, 327, 78)),
        (500_000, {"optimizer": "adam"}, (128, 19.69, 2510, 3918, 0.16, 0.002536, 489, 0.2, 0.95, 327, 78)),
        (5_000_000, {"continues": True}, (256, 3.484, 3339, 5216, 0.01, 0.001335, 260, 0.05, 0.95, 261, 104)),
        (50_000_000, {}, (512, 9.867, 17769, 27765, 0.1, 0.002072, 1388, 0.05, 0.95, 1389, 555)),
        (250_000_000, {}, (1024, 7.75, 35214, 55020, 0.08, 0.001235, 2751, 0.05, 0.95, 2751, 1000)),
    ],
)
def test_what_auto_chooses_is_pinned(tokens, changes, expected):
    """Stored members keep their keys through a change to these. So say it in the changelog and in `defaults_then`."""
    assert chosen_by_auto(tokens, **changes) == pytest.approx(expected, rel=1e-3)


def chosen_by_auto(tokens, continues=False, **changes):
    settings = TrainSettings(**changes)
    shape = defaults.choose_shape(settings, tokens, None, 8000)
    epochs = defaults.choose_epochs(settings, tokens, continues)
    batch = defaults.choose_batch_tokens(settings, epochs * tokens)
    updates = defaults.choose_updates(settings, epochs, round(tokens / batch))
    dropout = defaults.choose_dropout(settings, epochs, updates, tokens, 170 * shape.width**2)
    sizes = {"updates": updates, "batch_tokens": batch, "dev_tokens": 20_000, "part_tokens": 1}
    decay = defaults.choose_weight_decay(settings, epochs, updates, tokens, 170 * shape.width**2, continues)
    recipe = defaults.choose_recipe(settings, shape.width, **sizes, weight_decay=decay, continues=continues)
    rates = recipe.learning_rate, recipe.warmup, recipe.weight_decay, recipe.momentum
    return shape.width, epochs, batch, updates, dropout, *rates, recipe.validate_every, recipe.checkpoint_every
