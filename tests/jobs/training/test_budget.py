from itertools import count
from types import SimpleNamespace

import pytest

from tests.jobs.training.test_train import CrashError, Interrupted, on_cpu, summary
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.training import budget, defaults
from tutti.jobs.training.budget import Budget
from tutti.jobs.training.settings import TrainSettings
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
def test_the_time_decides_the_size_and_the_course(
    tmp_path, monkeypatch, tokens, minutes, given, preset, epochs, consistency
):
    def shape_for(settings):
        return defaults.choose_shape(settings, tokens, None, 4000)

    monkeypatch.setattr(budget, "trained_size", lambda shape: shape.weights)
    monkeypatch.setattr(Budget, "_speed", lambda _, settings, shape, seconds: 7.7e9 / shape.weights)
    settings = TrainSettings(minutes=minutes, **given)
    found = Budget(Work(tmp_path), settings, SimpleNamespace(tokens=tokens), shape_for, shape_for).settled()
    assert (found.preset, found.consistency) == (preset or given["preset"], consistency)
    assert found.epochs == pytest.approx(epochs, rel=0.05)
