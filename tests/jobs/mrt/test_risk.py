from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
import sacrebleu
import torch

from tests.support.untrained import forced_logits, make_member
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.loading import load_member
from tutti.jobs.mrt.finetune import build_risk
from tutti.jobs.mrt.losses import MetricLoss
from tutti.jobs.mrt.risk import in_passes
from tutti.jobs.mrt.settings import MrtSettings
from tutti.jobs.training.batches import Batch, Examples

PAIRS = [("one two three", "一二三"), ("three one", "三一")]


def objective(toy, member, **settings):
    return build_risk(
        member,
        MrtSettings(**settings),
        Examples(Tokens.load(toy.data["tokens"]), member.direction),
        toy.data["metric"],
    )


def batch_of(member, pairs):
    sources, targets = zip(*pairs, strict=True)
    return Batch(Sentences.of(member.source.encode(sources)), Sentences.of(member.target_ids(targets)))


def gradient(member, loss):
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(member.network.parameters()))])


def assert_close(found, expected):
    assert expected.norm() > 1e-3
    assert (found - expected).norm() < 1e-4 * expected.norm()


def log_probability(member, source, ids, temperature=1, ends=True):
    """One candidate alone, by teacher forcing."""
    logits = forced_logits(member, member.source.encode([source])[0], ids)
    labels = [*ids, EOS] if ends else ids
    return (logits / temperature).log_softmax(1)[range(len(labels)), labels].sum()


@pytest.mark.parametrize(
    ("architecture", "direction", "alpha", "weight", "temperature"),
    [
        ("transformer", "left-to-right", 1, 0, 1),
        ("transformer", "right-to-left", 0.05, 0.3, 0.5),
        ("rnnsearch", "left-to-right", 1, 0, 0.8),
    ],
)
def test_on_a_whole_space_the_loss_and_gradient_are_the_exact_expected_risks(
    toy, architecture, direction, alpha, weight, temperature
):
    member = load_member(toy.member(architecture, direction), Cpu())
    space = ["".join(text) for length in (1, 2, 3) for text in product("一二三", repeat=length)]
    risk = objective(toy, member, alpha=alpha, token_loss_weight=weight, temperature=temperature, length_credit=0)
    risk.find = lambda sources, _: [member.target_ids(space) for _ in sources]
    loss, curves = risk.loss(batch_of(member, PAIRS))

    exact = token_loss = 0
    for source, reference in PAIRS:
        logprobs = [log_probability(member, source, ids, temperature) for ids in member.target_ids(space)]
        weights = (alpha * torch.stack(logprobs)).exp()
        bleus = torch.tensor([sacrebleu.sentence_bleu(text, [reference], tokenize="zh").score for text in space])
        exact += (weights * -bleus / 100).sum() / weights.sum()
        (ids,) = member.target_ids([reference])
        token_loss -= log_probability(member, source, ids) / (len(ids) + 1)
    expected = exact / alpha + weight * token_loss
    assert curves["risk"].item() == pytest.approx(exact.item(), rel=1e-4)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    assert_close(gradient(member, loss), gradient(member, expected))


@pytest.mark.parametrize("settings", [{}, {"include_reference": True, "alpha": 0.5}, {"token_loss_weight": 0.2}])
def test_a_hundred_samples_in_passes_give_the_same_gradient(toy, settings, monkeypatch):
    member = load_member(toy.member(), Cpu())
    batch, risk = batch_of(member, PAIRS), objective(toy, member, samples=100, temperature=1, **settings)
    whole, curves = risk.loss(batch)

    sizes, score = [], member.log_probabilities
    monkeypatch.setattr(
        member, "log_probabilities", lambda *given, **more: sizes.append(len(given[1][0])) or score(*given, **more)
    )
    losses, parts = zip(*map(replace(risk, pass_tokens=100).loss, batch.split(2)), strict=True)
    assert max(sizes) <= 25 < curves["distinct_samples"] / 2
    assert sum(part["risk"] for part in parts).item() == pytest.approx(curves["risk"].item(), rel=1e-5)
    assert_close(gradient(member, sum(losses)), gradient(member, whole))


def test_passes_keep_their_gradient_under_autocast():
    member = make_member(device=Device())
    parts = [partial(member.log_probabilities, [[270]], [[ids]]) for ids in ([271], [272, 273])]
    expected = gradient(member, sum(part().sum() for part in parts))
    with torch.autocast("cpu", torch.float16):
        found = gradient(member, 1e7 * in_passes(lambda logprobs: 1e-7 * logprobs.sum(), member, parts))
    assert (found - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("candidates", ["sample", "beam"])
def test_candidates_are_distinct_and_samples_change_with_the_batch(toy, candidates):
    member = load_member(toy.member())
    risk, sources = (
        objective(toy, member, samples=30, temperature=1, candidates=candidates),
        member.source.encode(["two one"]),
    )
    (found,) = risk.find(sources, 0)
    assert 1 < len(found) == len(set(map(tuple, found)))
    assert risk.find(sources, 0) == [found]
    assert (risk.find(sources, 1) == [found]) == (candidates == "beam")


def test_a_sample_that_runs_to_the_limit_is_punished_for_its_tokens_and_not_for_ending(toy):
    member, (source, reference) = load_member(toy.member(), Cpu()), PAIRS[0]
    risk, sources = objective(toy, member, samples=200, temperature=2.5, alpha=1e-3), member.source.encode([source])
    (found,), limit = risk.find(sources, 0), 2 * len(sources[0]) + 12
    assert min(map(len, found)) < max(map(len, found)) == limit

    (good,), loop = member.target_ids([reference]), max(found, key=len)
    risk.find = lambda *_: [[good, loop]]
    risk.delta = lambda *_: np.array([0.0, 1.0])
    odds = log_probability(member, source, loop, 2.5, ends=False) - log_probability(member, source, good, 2.5)
    expected = (1e-3 * odds).sigmoid() / 1e-3
    assert_close(gradient(member, risk.loss(batch_of(member, PAIRS[:1]))[0]), gradient(member, expected))


@pytest.mark.parametrize(("include", "weight", "expected"), [(False, 0, 0), (False, 1, 0), (True, 0, -0.5)])
def test_the_reference_is_a_candidate_only_when_asked(toy, include, weight, expected):
    member = load_member(toy.member())
    risk = objective(toy, member, alpha=1e-6, include_reference=include, token_loss_weight=weight)
    risk.find = lambda sources, _: [member.target_ids(["八"])]
    assert np.isclose(risk.loss(batch_of(member, PAIRS[:1]))[1]["risk"].item(), expected, atol=1e-4)


@pytest.mark.parametrize("length", [1, 2, 5, 40])
def test_the_length_credit_favours_longer_text_but_never_over_the_reference(toy, length):
    reference = " ".join(f"w{place}" for place in range(length))
    texts = [reference, reference.rpartition(" ")[0], *(reference + " x" * extra for extra in (1, 2, 30))]
    plain, credited = (
        MetricLoss("bleu", toy.data["metric"], [], credit)(texts, np.zeros(5, int), [""], [[reference]])
        for credit in (0, 0.2)
    )
    assert credited.argmin() == 0
    assert np.array_equal(credited[:2], plain[:2])
    assert (credited[2:] < plain[2:]).all()
    assert credited[-1] == pytest.approx(plain[-1] * np.exp(0.2))
