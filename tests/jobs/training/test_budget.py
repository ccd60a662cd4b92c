from itertools import count
from types import SimpleNamespace

import pytest

from tests.jobs.training.test_train import CrashError, Interrupted, on_cpu, summary
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.training import budget, defaults
from tutti.jobs.training.budget import Budget
from tutti.jobs.training.settings import LanguageModelSettings, TrainSettings
from tutti.jobs.work import Work


def tick(monkeypatch, seconds):
    """Each update then seems to take so long."""
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=count(step=seconds).__next__))


@on_cpu
def test_a_run_fills_its_minutes_and_resumes_exactly_on_a_machine_of_another_speed(lesson, tmp_path, monkeypatch):
    changes = {"minutes": 1, "updates": None, "checkpoint_every": 5}
    tick(monkeypatch, 1)
    whole = lesson.train(tmp_path / "whole", **changes)
    assert 40 <= summary(whole)["updates"] <= 54  # Of 60 seconds, measuring took some.
    with pytest.raises(CrashError):
        lesson.train(Interrupted(tmp_path, at=12), **changes)
    tick(monkeypatch, 5)
    assert (lesson.train(tmp_path, **changes) / WEIGHTS).read_bytes() == (whole / WEIGHTS).read_bytes()


@on_cpu
def test_measuring_leaves_a_continued_member_as_it_was(lesson, tmp_path):
    parent = lesson.train(tmp_path / "parent")
    timed, plain = (lesson.train(tmp_path / f"{n}", start=parent, minutes=n, epochs=0.2) for n in (1, None))
    assert (timed / WEIGHTS).read_bytes() == (plain / WEIGHTS).read_bytes()


@pytest.fixture
def settled(tmp_path, monkeypatch):
    """What a budget chooses, where the speed depends on the weights alone."""
    monkeypatch.setattr(budget, "trained_size", lambda shape: shape.weights)
    monkeypatch.setattr(Budget, "_speed", lambda _, settings, shape, seconds: 7.7e9 / shape.weights)

    def settled(settings, tokens):
        def shape_for(settings):
            return defaults.choose_shape(settings, tokens, None, 4000)

        return Budget(Work(tmp_path), settings, SimpleNamespace(tokens=tokens), shape_for, shape_for).settled()

    return settled


@pytest.mark.parametrize(
    ("tokens", "minutes", "given", "preset", "epochs", "consistency"),
    [
        (450_000, 60, {}, "tiny", 32, 0),
        (450_000, 180, {}, "tiny", 48, 2),
        (450_000, 180, {"consistency": 0}, "tiny", 96, 0),
        (450_000, 180, {"epochs": 5}, "tiny", 5, 0),
        (20_000, 600, {}, "tiny", 200, 2),
        (20_000, 600, {"updates": 62}, "tiny", 2, 0),
        (5_000_000, 60, {}, "tiny", 2.9, 0),
        (5_000_000, 1200, {}, "small", 8.7, 0),
        (5_000_000, 60, {"preset": "small"}, None, 0.44, 0),
    ],
)
def test_the_time_decides_the_size_and_the_course(settled, tokens, minutes, given, preset, epochs, consistency):
    found = settled(TrainSettings(minutes=minutes, **given), tokens)
    assert (found.preset, found.consistency) == (preset or given["preset"], consistency)
    assert found.epochs == pytest.approx(epochs, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "layers"),
    [
        (TrainSettings(minutes=1), (2, 2)),
        (TrainSettings(minutes=15), (3, 2)),
        (TrainSettings(minutes=60), (4, 4)),
        (TrainSettings(minutes=1, decoder_layers=5), (2, 5)),
        (TrainSettings(minutes=1, preset="tiny"), (4, 4)),
        (LanguageModelSettings(minutes=1), (0, 2)),
    ],
)
def test_a_short_budget_takes_fewer_of_the_layers_that_are_not_set(settled, settings, layers):
    shape = defaults.choose_shape(settled(settings, 450_000), 450_000, None, 4000)
    assert (shape.encoder_layers, shape.decoder_layers) == layers
