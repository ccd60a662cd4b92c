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
from torch import distributed

from tests.support.lessons import Lesson, curve, notes
from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.training import reduction
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.ranks import joined
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Group, Work

LENGTHS = {"uneven": [17, 2, 3, 9, 1, 4, 12], "too few to go round": [5, 8]}
RUN = {"dropout": 0.0, "optimizer": "adam", "select": "loss", "validate_every": 6, "mixed_precision": False}
RECIPE = Recipe(updates=1, learning_rate=1, validate_every=1, mixed_precision=False)


def run_out(gradients, hook):
    """Of memory, once, in the middle of the backward pass and with part of the gradient on its way."""
    hook.remove()
    assert 0 < len(gradients.sum.transfers) < len(gradients.sum.buckets)
    raise torch.OutOfMemoryError


def gradients(work):
    member, found = make_member(), {}
    for name, lengths in LENGTHS.items():
        sentences = Sentences.of([np.arange(length) + 270 for length in lengths])
        with Gradients(work, member, Likelihood(member, 0.1), RECIPE) as each:
            each.compute(Batch(sentences, sentences), 1)  # The second update sends in the order that this one shows.
            if name == "uneven" and work.group.rank == 1:
                hook = member.network.encoder_norm.weight.register_hook(lambda _: run_out(each, hook))  # noqa: B023
            each.compute(Batch(sentences, sentences), 2)
        found[name] = each.flat
    return found


class Signalled(Work):
    def progress(self, done, *_):
        if done == 5 and self.group.rank == 2:
            os.kill(os.getpid(), signal.SIGTERM)


class Failing(Work):
    def progress(self, done, *_):
        if done == 2 and self.group.rank == 1:
            raise ZeroDivisionError


def worker(rank, folder, lesson):
    work = Work(folder, Group(rank, 3, folder / "gradients"))
    reduction.BUCKET = 2000
    with joined(work.group, Cpu()):
        save_file(gradients(work), folder / f"{rank}.safetensors")
    with pytest.raises(SystemExit):
        lesson.train(Signalled(folder / "run", Group(rank, 3, folder / "first")), **RUN)
    lesson.train(Work(folder / "run", Group(rank, 3, folder / "second")), **RUN)
    with pytest.raises(ZeroDivisionError if rank == 1 else RuntimeError):
        lesson.train(Failing(folder / "failed", Group(rank, 3, folder / "third")), **RUN)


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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
def test_on_a_gpu_nccl_takes_the_buckets_and_a_failure_ends_the_group(tmp_path, gpu, monkeypatch):
    """NCCL takes one worker a card, so this one is told that it has company."""
    real, member, group = distributed.init_process_group, make_member(device=gpu), Group(0, 2, tmp_path / "rendezvous")
    monkeypatch.setattr(
        distributed, "init_process_group", lambda *first, **rest: real(*first, **rest | {"world_size": 1})
    )
    monkeypatch.setattr(reduction, "BUCKET", 2000)
    monkeypatch.setattr(reduction, "gathered", lambda value, _: [value])
    for library in "GLOO", "NCCL":
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    sentences, found = Sentences.of([[270, 271, 272]] * 2), []

    def train_and_fail():
        with joined(group, gpu):
            for work in Work(tmp_path), Work(tmp_path, group):
                with Gradients(work, member, Likelihood(member), RECIPE) as each:
                    for update in 1, 2:
                        each.compute(Batch(sentences, sentences), update)
                found.append(each.flat.cpu())
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        train_and_fail()
    assert not distributed.is_initialized()
    torch.testing.assert_close(found[0], 2 * found[1], atol=1e-4, rtol=1e-3)


if __name__ == "__main__":
    worker(int(sys.argv[3]), Path(sys.argv[1]), Lesson(Path(sys.argv[2])))
