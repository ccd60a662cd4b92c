import numpy as np
import pytest
import torch

from tests.support.pretrained import adopted
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.pretrained.folders import add_adapter
from tutti.jobs.work import Work


def results(member):
    """The forced scores of two translations, and the gradient of their loss."""
    sources, targets = member.source.encode(["A dog.", "A red cat."]), member.target_ids(["Ein hund.", "Ein rot."])
    with member.device.training(True, np.random.default_rng(0)):
        loss = member.loss(Sentences.of(sources), Sentences.of(targets), 0.0)[0]
    gradient = torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(member.parameters()))])
    lists = Translator([member], DecodeSettings(beam=2, max_length_ratio=0.01)).candidates(sources, 2)
    assert all(lists)
    return Scorer(member).score(sources, [[ids] for ids in targets]), gradient.cpu()


@pytest.mark.parametrize(("family", "card"), [("t5", "gpu"), ("t5", "old_gpu"), ("marian", "gpu"), ("llama", "gpu")])
def test_an_adapted_member_computes_on_a_gpu_what_it_does_on_a_cpu(model_of, tmp_path, request, family, card):
    (folder := tmp_path / "adapted").mkdir()
    add_adapter(Work(folder), member=adopted(model_of(family), tmp_path / "member"), rank=2)
    scores, gradient = results(load_member(folder, request.getfixturevalue(card)))
    expected_scores, expected_gradient = results(load_member(folder, Cpu()))
    np.testing.assert_allclose(scores, expected_scores, rtol=0.03)
    assert torch.cosine_similarity(gradient, expected_gradient, 0) > 0.98
