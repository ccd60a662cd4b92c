"""The GPU's code: on a card where there is one, and elsewhere on the stand-in."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from tests.support.lessons import notes
from tests.support.untrained import SOURCES, make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.ensemble import FREE
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.gpu import graphs
from tutti.jobs.self_check import self_check
from tutti.jobs.training import gradients
from tutti.jobs.training.batches import Batch
from tutti.jobs.training.likelihood import Likelihood
from tutti.jobs.training.loop import Loop
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

on_a_card = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
on_the_stand_in = pytest.mark.skipif(torch.cuda.is_available(), reason="the stand-in counts")

RNG = np.random.default_rng(0)
BATCH = Batch(*(Sentences.of([RNG.integers(270, 300, length) for length in each]) for each in ([9, 1, 40], [3, 35, 7])))


@pytest.fixture(params=["gpu", "old_gpu"])
def any_gpu(request):
    return request.getfixturevalue(request.param)


@contextmanager
def looping(folder, member, **changes):
    recipe = Recipe(updates=9, learning_rate=1e-3, validate_every=9, **changes)
    member.network.train()
    with gradients.Gradients(Work(folder), member, Likelihood(member, 0.1), recipe) as each:
        yield Loop(Work(folder), member, each, None, recipe, None)


def gradient(folder, member, **changes):
    with looping(folder, member, **changes) as loop:
        loop.gradients.compute(BATCH, 1)
    return loop.gradients.flat.cpu()


def assert_near(found, expected, share):
    assert (found - expected).norm() < share * expected.norm()


@pytest.mark.parametrize("changes", [{}, {"width": 40, "heads": 4}, {"architecture": "rnnsearch"}])
@pytest.mark.parametrize(("mixed", "share"), [(False, 2e-3), (True, 0.15)])
def test_the_gradient_is_the_cpus(tmp_path, gpu, changes, mixed, share):
    found = gradient(tmp_path, make_member(device=gpu, **changes), mixed_precision=mixed)
    assert_near(found, gradient(tmp_path, make_member(device=Device(), **changes)), share)


def test_in_float16_an_overflow_halves_the_scale_and_loses_no_update(tmp_path, old_gpu, monkeypatch):
    monkeypatch.setattr(gradients, "FIRST_SCALE", 2.0**19)
    with looping(tmp_path, make_member(device=old_gpu), clip=None) as loop:
        loop.update(BATCH)
    assert 1 < loop.gradients.scale < 2**19
    assert all(weight.isfinite().all() for weight in loop.weights.values())
    assert_near(loop.gradients.flat.cpu(), gradient(tmp_path, make_member(device=Device())), 0.05)


def test_in_float16_a_small_gradient_survives(tmp_path, old_gpu, monkeypatch):
    monkeypatch.setattr(Likelihood, "count", lambda *_: 1e9)
    assert_near(*(gradient(tmp_path, make_member(device=each)) for each in (old_gpu, Device())), 0.05)


@pytest.mark.parametrize(("bias", "wrapped"), [(False, False), (True, False), (False, True)])
def test_logits_keep_float32_in_mixed_precision(any_gpu, bias, wrapped):
    """The operands are exact in 16 bits, and the logits, near 300, are not."""
    torch.manual_seed(0)
    output, states = torch.nn.Linear(16, 50, bias), torch.randint(30, 40, (6, 16)) / 2
    output.weight.data = torch.randint(60, 68, (50, 16)) / 64
    output = torch.nn.Sequential(output) if wrapped else output
    rows, tokens, found = np.arange(6), np.arange(6) * 7, []
    for device in Device(), any_gpu:
        device.adopt(output)
        x = states.to(device.place).requires_grad_()
        with device.training(True, RNG):
            logprobs = device.log_probabilities(x, output, 50, rows, tokens, 1)
            loss = device.cross_entropy(x, output, device.upload(tokens), 0.1)[0]
        slope = torch.autograd.grad(logprobs.sum(), next(output.parameters()))[0]
        found.append([each.detach().cpu() for each in (logprobs, loss, slope)])
    torch.testing.assert_close(found[1][:2], found[0][:2], atol=2e-3, rtol=0)
    assert_near(found[1][2], found[0][2], 0.01)


@pytest.mark.parametrize("options", [{"beam": 4}, {"search": "sample"}])
def test_a_search_finds_the_cpus_lists_as_its_graph_changes_size_and_its_cache_moves(gpu, monkeypatch, options):
    monkeypatch.setattr(graphs, "SIZES", (2, 6, 12))
    members = [make_member(1, device) for device in (gpu, Device())]
    settings = DecodeSettings(bf16=False, max_length_ratio=1, **options)
    found, expected = (Translator([member], settings).nbest(["a", "men", "a", "a cat"], 4) for member in members)
    assert found.lists() == expected.lists()
    np.testing.assert_allclose(found.features["logprob"], expected.features["logprob"], atol=5e-3)


def test_a_block_that_the_kernels_do_not_compute_stays_as_it_is(gpu):
    members = [make_member(1, device) for device in (gpu, Device())]
    for member in members:
        block = member.network.decoder[0].feed_forward
        block.output.bias = torch.nn.Parameter(torch.linspace(-2, 2, 32).to(member.device.place))
        member.network.decoder[1].feed_forward.norm = torch.nn.RMSNorm(32).to(member.device.place)
    found, expected = (Translator([member], DecodeSettings(bf16=False)).nbest(SOURCES[:1], 2) for member in members)
    np.testing.assert_allclose(found.features["logprob"], expected.features["logprob"], atol=5e-3)


@on_the_stand_in
@pytest.mark.parametrize(("rotary", "most"), [(False, 120), (True, 145)])
def test_a_beam_step_reads_once_and_launches_little(gpu, monkeypatch, rotary, most):
    from tests.support.accelerator import COUNTS

    def each_step():
        totals = []
        for ratio in 0.1, 2:
            system = Translator([member], DecodeSettings(max_length_ratio=ratio))
            system.ensemble.allowed[FREE, EOS] = False
            COUNTS.clear()
            totals.append((len(system.candidates([[270]], 1)[0][0]), COUNTS["reads"], COUNTS["launches"]))
        steps, reads, launches = np.subtract(*totals)
        return reads / steps, launches / steps

    member = make_member(device=gpu, decoder_layers=4, rotary=rotary)
    reads, launches = each_step()
    assert reads == 1
    assert launches < 70
    monkeypatch.setattr(graphs, "SIZES", (0,))
    assert each_step()[1] <= most


@on_the_stand_in
def test_the_stand_in_refuses_mixed_devices(gpu):
    with pytest.raises(RuntimeError, match="two devices"):
        gpu.upload(np.ones(2)) + torch.ones(2)


@contextmanager
def no_reads():
    if torch.cuda.is_available():
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
    else:
        from tests.support.accelerator import COUNTS

        COUNTS.clear()
        yield
        assert COUNTS["launches"] > COUNTS["reads"] == 0


def test_an_update_never_waits_for_the_device(tmp_path, gpu):
    member = make_member(device=gpu)
    member.set_dropout(0.1)
    with looping(tmp_path, member, accumulation=2) as loop:
        loop.update(BATCH)
        with no_reads():
            loop.update(BATCH)
    assert loop.state.updates == 2


@on_a_card
def test_compiled_layers_give_the_cpus_gradient(tmp_path, gpu):
    member = make_member(device=gpu)
    assert gpu.compile(member.network) is None
    assert_near(gradient(tmp_path, member), gradient(tmp_path, make_member(device=Device())), 0.15)
    assert not notes(tmp_path)


def test_a_failure_to_compile_falls_back_with_a_note(tmp_path, gpu, old_gpu, monkeypatch):
    from tutti.jobs.models.devices.gpu import compiled

    def broken(graph, inputs):
        raise OSError("no compiler")

    fails = torch.compile(lambda x: x + 1, backend=broken)
    monkeypatch.setattr(compiled, "_forward", lambda *_: fails(torch.ones(2)))
    member = make_member(device=gpu)
    expected = gradient(tmp_path, member)
    gpu.compile(member.network)
    assert_near(gradient(tmp_path, member), expected, 0.01)
    assert "could not be compiled" in notes(tmp_path)
    assert "needs Triton" in old_gpu.compile(member.network)


@on_the_stand_in
def test_budgets_follow_the_share_of_the_card():
    from tests.support.accelerator import StandIn

    whole, quarter = StandIn(), StandIn(0.25)
    assert quarter.pass_tokens * 4 == whole.pass_tokens
    assert quarter.search_tokens(8192) * 4 == whole.search_tokens(8192)
    assert quarter.logits_at_once < whole.logits_at_once
    assert 0.2 < quarter.limit < 0.25 < whole.limit


@on_a_card
def test_on_a_small_share_a_search_that_runs_out_of_memory_goes_on(gpu):
    member = make_member(device=gpu, width=512, heads=8)
    sources = member.source.encode(SOURCES)
    expected = Translator([member], DecodeSettings(bf16=False)).candidates(sources, 1) * 4000
    torch.cuda.empty_cache()
    failures = torch.cuda.memory_stats()["num_ooms"]
    try:
        type(gpu)(share=((1 << 31) + torch.cuda.memory_reserved()) / gpu.memory)
        assert (
            Translator([member], DecodeSettings(bf16=False, batch_tokens=1 << 30)).candidates(sources * 4000, 1)
            == expected
        )
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > failures


def test_the_self_check_passes_a_sound_device_and_fails_one_that_miscalculates(tmp_path, gpu, monkeypatch):
    from tutti.jobs.models.devices.gpu import search_kernels

    if not torch.cuda.is_available():
        monkeypatch.setattr("tutti.jobs.self_check._speed", lambda *_: {})
    assert self_check(tmp_path, gpu)["problems"] == []
    monkeypatch.setattr(search_kernels, "attend", lambda query, *_: torch.zeros_like(query))
    assert [problem.split(" differs")[0] for problem in self_check(tmp_path, gpu)["problems"]] == [
        "The search",
        "The forced score",
    ]
