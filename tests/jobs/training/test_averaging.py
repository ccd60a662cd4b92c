import shutil
import weakref

import pytest
import torch
from safetensors.torch import load_file

from tests.support.lessons import notes
from tutti.jobs.errors import JobError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import WEIGHTS, save_tensors
from tutti.jobs.training import averaging, defaults
from tutti.jobs.training.checkpoints import checkpoints
from tutti.jobs.training.settings import AverageSettings
from tutti.jobs.training.validation import Validation
from tutti.jobs.work import Work


@pytest.fixture(scope="module")
def run(lesson, tmp_path_factory):
    return lesson.train(tmp_path_factory.mktemp("run"), updates=72, checkpoint_every=6, keep_checkpoints=7)


@pytest.fixture
def average(lesson, tmp_path):
    def job(member, usable=None, **settings):
        (tmp_path / "mean").mkdir(exist_ok=True)
        arguments = {"settings": AverageSettings(**settings), "usable_checkpoints": usable}
        averaging.average(Work(tmp_path / "mean"), member=member, **arguments, **lesson.dev)
        return read_json(tmp_path / "mean/summary.json"), load_member(tmp_path / "mean")

    return job


def spoilt(run, folder, change):
    """A copy of the run in which `change(index, weight)` has changed the checkpoints."""
    shutil.copytree(run, folder)
    for index, path in enumerate(checkpoints(folder)):
        save_tensors(path, {name: change(index, weight) for name, weight in load_file(run / WEIGHTS).items()})
    return folder


def test_last_is_the_mean_of_the_last_checkpoints_tied_weights_included(run, average):
    summary, member = average(run, last=3)
    files = [load_file(path) for path in checkpoints(run)[-3:]]
    means = {name: sum(file[name] for file in files) / 3 for name in files[0]}
    assert summary["checkpoints"] == [60, 66, 72]
    torch.testing.assert_close(member.network.cpu().state_dict(), means)
    torch.testing.assert_close(member.output.weight, means["target_embedding.weight"])


def test_best_takes_the_checkpoints_that_do_best_on_dev(run, average, tmp_path):
    member = spoilt(run, tmp_path / "run", lambda index, weight: weight * (1 if index in (1, 4) else 0.3))
    assert average(member, best=2, by="loss")[0]["checkpoints"] == [42, 60]


def test_auto_finds_the_window_in_which_the_noise_cancels(run, average, lesson, tmp_path):
    noise = [4, 4, 4, 4, -2, 1, 1]
    member = spoilt(run, tmp_path / "run", lambda index, weight: weight + noise[index] * 0.3 * (1e4 * weight).sin())
    summary, result = average(member)
    curve = {int(window): score for window, score in summary["curve"].items()}
    assert list(curve) == [1, 2, 3, 5, 7]
    assert summary["window"] == 3
    assert Validation(result, *lesson.dev.values()).score("bleu") == curve[3] > curve[1]


def test_auto_is_never_worse_than_a_member_whose_best_weights_were_not_its_last(run, average, tmp_path):
    member = spoilt(run, tmp_path / "run", lambda _, weight: 0.1 * weight)
    write_json(member / "summary.json", read_json(run / "summary.json") | {"chosen_update": 9})
    average(member, by="loss")
    assert (tmp_path / "mean" / WEIGHTS).read_bytes() == (run / WEIGHTS).read_bytes()
    assert "No average" in notes(tmp_path / "mean")


def test_a_window_is_never_shortened(run, average):
    with pytest.raises(JobError, match="needs 8 checkpoints, and the run left 7"):
        average(run, last=8)


def test_only_the_usable_checkpoints_are_tried_and_a_note_says_so(run, average, tmp_path):
    assert list(average(run, usable=3, by="loss")[0]["curve"])[:3] == ["1", "2", "3"]
    assert "Only the last 3 of the run's 12 checkpoints" in notes(tmp_path / "mean")
    assert set(average(run, usable=3, best=2, by="loss")[0]["curve"]) == {"60", "66", "72"}
    with pytest.raises(JobError, match="needs 3 checkpoints"):
        averaging.checkpoint(Work(tmp_path), member=run, back=2, usable_checkpoints=2)


def test_checkpoints_kept_for_another_system_do_not_change_the_choice(run, average, monkeypatch):
    monkeypatch.setattr(averaging, "WINDOWS", (1, 2, 4))
    assert len(average(run, best=2, by="loss")[0]["curve"]) == 4
    assert len(average(run, best=5, by="loss")[0]["curve"]) == 5
    assert len(average(run, usable=6, best=2, by="loss")[0]["curve"]) == 4
    assert len(average(run, usable=3, best=2, by="loss")[0]["curve"]) == 3


def test_by_default_checkpoints_fit_a_size_unless_more_are_needed(lesson, tmp_path, monkeypatch):
    none = lesson.train(tmp_path / "none")
    monkeypatch.setattr(defaults, "KEPT_BYTES", 3 * (none / WEIGHTS).stat().st_size)
    for needed, kept in (0, 3), (5, 5):
        run = lesson.train(tmp_path / str(needed), keep_checkpoints="auto", needed_checkpoints=needed)
        assert len(checkpoints(run)) == kept
        for name in WEIGHTS, "summary.json":
            assert (run / name).read_bytes() == (none / name).read_bytes()


def test_memory_does_not_grow_with_the_window(run, monkeypatch):
    loaded, alive = [], []

    def load(path):
        alive.append(sum(reference() is not None for reference in loaded))
        loaded.append(weakref.ref((weights := load_file(path))["target_embedding.weight"]))
        return weights

    monkeypatch.setattr(averaging, "load_file", load)
    list(averaging.running_means(checkpoints(run), {2, 7}))
    assert len(alive) == 7
    assert max(alive) <= 1


def test_a_checkpoint_becomes_a_member(run, tmp_path):
    averaging.checkpoint(Work(tmp_path), member=run, back=2)
    assert (tmp_path / WEIGHTS).read_bytes() == checkpoints(run)[-3].read_bytes()
