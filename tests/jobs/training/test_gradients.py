from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support.lessons import notes
from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.errors import JobError
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cpu import linear
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.native.member import NativeMember
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.optimizer import orthogonalise
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

RECIPE = Recipe(updates=1, learning_rate=1, validate_every=1, mixed_precision=False)


@pytest.fixture
def batch():
    rng = np.random.default_rng(0)
    return Batch(*(Sentences.of([rng.integers(5, 300, rng.integers(1, 30)) for _ in range(40)]) for _ in "st"))


@dataclass
class Cramped(Likelihood):
    room: int = 0

    def loss(self, batch):
        if batch.tokens > self.room:
            torch.empty(1 << 60, dtype=torch.uint8)
        return super().loss(batch)


def computed(folder, objective, batch, **changes):
    with Gradients(Work(folder), objective.member, objective, RECIPE.model_copy(update=changes)) as gradients:
        curves = gradients.compute(batch, 1)
    return gradients.flat, curves["train_loss"]


def logits_and_labels(member, batch):
    labels = torch.tensor([token for ids in batch.references for token in (*ids, member.target.eos)])
    return member.output(member.force(batch.sources, batch.targets)), labels


def plain(member, batch, smoothing):
    logits, labels = logits_and_labels(member, batch)
    loss = F.cross_entropy(logits, labels, label_smoothing=smoothing)
    gradients = torch.autograd.grad(loss, list(member.parameters()))
    unsmoothed = F.cross_entropy(logits, labels, reduction="sum")
    return torch.cat([gradient.flatten() for gradient in gradients]), unsmoothed.detach()


@pytest.mark.parametrize("architecture", ["transformer", "rnnsearch"])
@pytest.mark.parametrize(("threads", "changes"), [(1, {}), (1, {"accumulation": 3}), (1, {"part_tokens": 90}), (2, {})])
def test_the_gradient_is_plain_torchs_however_the_batch_is_split(tmp_path, batch, architecture, threads, changes):
    member = make_member(architecture=architecture)
    torch.set_num_threads(threads)
    found = computed(tmp_path, Likelihood(member, 0.1), batch, **changes)
    assert torch.get_num_threads() == threads
    torch.testing.assert_close(found, plain(member, batch, 0.1), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["transformer", "rnnsearch"])
@pytest.mark.parametrize("threads", [1, 2])
def test_in_mixed_precision_it_is_within_a_hundredth(tmp_path, batch, architecture, threads, monkeypatch):
    monkeypatch.setattr(linear, "gains_by_integers", lambda: True)
    member = make_member(architecture=architecture)
    torch.set_num_threads(threads)
    found, _ = computed(tmp_path, Likelihood(member, 0.1), batch, mixed_precision=True)
    expected, _ = plain(member, batch, 0.1)
    assert 1e-5 < (found - expected).norm() / expected.norm() < 1e-2


def test_the_smoothed_loss_has_torchs_value(batch):
    member = make_member()
    logits, labels = logits_and_labels(member, batch)
    expected = F.cross_entropy(logits, labels, label_smoothing=0.2, reduction="sum")
    torch.testing.assert_close(Likelihood(member, 0.2).loss(batch)[0], expected, atol=0, rtol=1e-5)


def test_out_of_memory_splits_the_batch_and_keeps_the_gradient(tmp_path, batch):
    member = make_member()
    found = computed(tmp_path, Cramped(member, room=100), batch)
    torch.testing.assert_close(found, plain(member, batch, 0), atol=2e-5, rtol=1e-4)
    assert "Out of memory" in notes(tmp_path)
    with pytest.raises(JobError, match="Even one sentence"):
        computed(tmp_path, Cramped(member, room=5), batch)


def test_clipping_bounds_the_norm_and_leaves_a_small_gradient_alone(tmp_path, batch):
    member = make_member()
    for clip in (0.01, 1e6):
        with Gradients(
            Work(tmp_path), member, Likelihood(member), RECIPE.model_copy(update={"clip": clip})
        ) as gradients:
            gradients.compute(batch, 1)
            norm = gradients.clip().item()
        assert gradients.flat.norm() == pytest.approx(min(clip, norm), rel=1e-3)


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape, mixed, monkeypatch):
    monkeypatch.setattr(linear, "gains_by_integers", lambda: True)
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(0, -1.3, 16) @ right
    result, nothing = orthogonalise(torch.stack([1e-4 * matrix, 0 * matrix]), Cpu(), mixed)
    values = left.T @ result @ right.T
    torch.testing.assert_close(values, values.diag().diag(), atol=2e-2 if mixed else 1e-3, rtol=0)
    assert 0.6 < values.diag().min() < values.diag().max() < 1.4
    assert not nothing.any()


def test_schedules():
    def rates(schedule):
        recipe = Recipe(updates=19, learning_rate=1, validate_every=1, warmup=4, schedule=schedule)
        return [recipe.rate(update) for update in (1, 4, 16, 19)]

    assert rates("inverse-sqrt")[:3] == [0.25, 1, 0.5]
    assert rates("linear") == [0.25, 1, 0.25, 1 / 16]
    assert rates("constant") == [0.25, 1, 1, 1]


@pytest.mark.parametrize("make", [Cpu, Device])
def test_consistency_draws_each_of_two_passes_towards_the_other(batch, make, monkeypatch):
    member, force, passes = make_member(device=make()), NativeMember.force, []
    monkeypatch.setattr(NativeMember, "force", lambda *given: passes.append(force(*given)) or passes[-1])
    member.set_dropout(0.2)
    member.network.train()
    loss, unsmoothed = member.loss(batch.sources, batch.targets, 0.1, consistency=3)
    states = passes[0].detach().requires_grad_()
    one, other = member.output(states).log_softmax(1).chunk(2)
    labels = torch.tensor([token for ids in batch.references for token in (*ids, member.target.eos)])
    expected = sum(
        F.cross_entropy(own, labels, label_smoothing=0.1, reduction="sum")
        + 3 * F.kl_div(own, seen.detach(), reduction="sum", log_target=True)
        for own, seen in ((one, other), (other, one))
    )
    assert not torch.allclose(one, other, atol=0.1)
    found = torch.autograd.grad(loss, passes[0])[0]
    torch.testing.assert_close(found, torch.autograd.grad(expected / 2, states)[0], atol=1e-3, rtol=1e-3)
    assert unsmoothed.item() == pytest.approx(F.nll_loss((one + other) / 2, labels, reduction="sum").item(), rel=1e-4)
