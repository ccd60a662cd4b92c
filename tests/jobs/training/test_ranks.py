"""Three workers in real processes, joined by gloo on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support.lessons import Lesson, curve, notes
from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.ranks import joined
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Group, Work

LENGTHS = {"uneven": [30, 2, 3, 9, 1, 4], "too few to go round": [5, 8]}
RUN = {"dropout": 0.0, "optimizer": "adam", "select": "loss", "validate_every": 6, "mixed_precision": False}
RECIPE = Recipe(updates=1, learning_rate=1, validate_every=1, mixed_precision=False)


def gradients(work):
    member, found = make_member(), {}
    for name, lengths in LENGTHS.items():
        sentences = Sentences.of([np.arange(length) + 270 for length in lengths])
        with Gradients(work, member, Likelihood(member, 0.1), RECIPE) as each:
            each.compute(Batch(sentences, sentences), 1)
        found[name] = each.flat
    return found


class Signalled(Work):
    def progress(self, done, *_):
        if done == 5 and self.group.rank == 2:
            os.kill(os.getpid(), signal.SIGTERM)


def worker(rank, folder, lesson):
    work = Work(folder, Group(rank, 3, folder / "gradients"))
    with joined(work.group, Cpu()):
        save_file(gradients(work), folder / f"{rank}.safetensors")
    with pytest.raises(SystemExit):
        lesson.train(Signalled(folder / "run", Group(rank, 3, folder / "first")), **RUN)
    lesson.train(Work(folder / "run", Group(rank, 3, folder / "second")), **RUN)


@pytest.fixture(scope="module")
def group(tmp_path_factory, lesson):
    folder = tmp_path_factory.mktemp("group")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.jobs.training.test_ranks", folder, lesson.folder]
    root = Path(__file__).parents[3]
    workers = [subprocess.Popen([*command, str(rank)], env=environment, cwd=root) for rank in range(3)]
    try:
        assert [process.wait(300) for process in workers] == [0, 0, 0]
    finally:
        for process in workers:
            process.kill()
    return folder


def test_every_worker_has_the_gradient_of_one_worker_though_their_token_counts_differ(group, tmp_path):
    expected = gradients(Work(tmp_path))
    for rank in range(3):
        torch.testing.assert_close(load_file(group / f"{rank}.safetensors"), expected, atol=2e-5, rtol=1e-4)


def test_a_group_stops_together_on_one_signal_and_resumes_to_one_workers_result(group, lesson, tmp_path):
    lesson.train(tmp_path, **RUN)
    assert "Resumed at update 5" in notes(group / "run")
    assert curve(group / "run", "dev_loss") == pytest.approx(
        curve(tmp_path, "dev_loss"), rel=5e-3 if torch.cuda.is_available() else 1e-5
    )


if __name__ == "__main__":
    worker(int(sys.argv[3]), Path(sys.argv[1]), Lesson(Path(sys.argv[2])))
