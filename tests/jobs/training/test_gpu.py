from contextlib import contextmanager

import numpy as np
import pytest
import torch

from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.models.devices.gpu.device import Gpu
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.loop import Loop
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

RNG = np.random.default_rng(0)
BATCH = Batch(*(Sentences.of([RNG.integers(270, 300, RNG.integers(1, 30)) for _ in range(40)]) for _ in "st"))


@contextmanager
def looping(folder, member, **changes):
    recipe = Recipe(updates=9, learning_rate=1e-3, validate_every=9, optimizer="muon", **changes)
    member.network.train()
    with Gradients(Work(folder), member, Likelihood(member, 0.1), recipe) as gradients:
        yield Loop(Work(folder), member, gradients, None, recipe, None)


def gradient(folder, member, **changes):
    with looping(folder, member, **changes) as loop:
        loop.gradients.compute(BATCH, 1)
    return loop.gradients.flat.cpu()


@pytest.mark.parametrize("changes", [{}, {"width": 40, "heads": 4}, {"architecture": "rnnsearch"}])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 2e-3), (True, 0.1)])
def test_the_gradient_is_the_cpus(tmp_path, changes, bf16, tolerance):
    expected = gradient(tmp_path, make_member(**changes))
    found = gradient(tmp_path, make_member(device=Gpu(), **changes), mixed_precision=bf16)
    assert (found - expected).norm() < tolerance * expected.norm()


def test_compiled_layers_give_the_same_gradient(tmp_path):
    member = make_member(device=Gpu())
    expected = gradient(tmp_path, member)
    member.device.compile(member.network)
    assert 0 < (gradient(tmp_path, member) - expected).norm() < 0.1 * expected.norm()


def test_an_update_never_waits_for_the_device(tmp_path):
    member = make_member(device=Gpu())
    member.set_dropout(0.1)
    with looping(tmp_path, member, accumulation=2) as loop:
        loop.update(BATCH)
        torch.cuda.set_sync_debug_mode("error")
        try:
            loop.update(BATCH)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert loop.state.updates == 2
