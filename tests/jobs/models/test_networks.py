import numpy as np
import pytest
import torch
from pydantic import ValidationError

from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.models.devices.cpu.attention import KernelAttention
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.cpu.elementwise import HashedDropout, KernelRotary, SignReLU
from tutti.jobs.models.devices.cpu.recurrence import KernelAdditiveAttention
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.native.attention import AdditiveAttention, Attention, SentencePairs
from tutti.jobs.models.native.layers import Rotary, turns_of
from tutti.jobs.models.native.member import build_network
from tutti.jobs.models.native.rnnsearch import Gru
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import Shape, ShapeSettings

CPU = Cpu()
RNN = {"architecture": "rnnsearch"}
NETWORKS = [{}, {"width": 21, "heads": 3, "rotary": False}, RNN, RNN | {"width": 22}, {"encoder_layers": 0}]


def layout(lengths):
    return Packed(torch.zeros(lengths.sum()), lengths, CPU)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("causal", [False, True])
def test_the_cpu_kernel_and_its_gradients_equal_torchs_attention(seed, causal):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    queries = layout(rng.choice([1, 2, 5, 15, 16, 17, 32, 70], 6))
    keys = queries if causal else layout(rng.choice([1, 3, 16, 31, 33], 6))
    size = 16 * (1 + seed % 3)
    query = (3 * torch.randn(len(queries.tokens), 2, size)).requires_grad_()
    both = torch.randn(len(keys.tokens), 2, 2, size, requires_grad=True)
    direction, results = torch.randn_like(query), []
    for function, dtype in ((KernelAttention(), torch.float32), (Attention(), torch.float64)):
        context = function(query.to(dtype), *both.to(dtype).unbind(1), SentencePairs(queries, keys, causal)).float()
        results.append([context, *torch.autograd.grad(context, [query, both], direction)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_additive_attention_and_its_gradients_over_several_steps_equal_torchs(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    source, width = layout(rng.choice([1, 3, 16, 31, 33], 5)), 16 * (1 + seed % 3)
    shapes = (len(source.tokens), width), (len(source.tokens), 2 * width), (width,), (3, 7, width)
    scales = 100 if seed == 0 else 2, 1, 1, 2
    inputs = [(scale * torch.randn(shape)).requires_grad_() for scale, shape in zip(scales, shapes, strict=True)]
    keys, values, energy, queries = inputs
    sentences, direction, results = torch.randint(5, (3, 7)), torch.randn(3, 7, 2 * width), []
    for attention in (KernelAdditiveAttention(), AdditiveAttention()):
        read = attention(source, keys, values, energy)
        contexts = torch.stack([*map(read, queries, sentences)])
        results.append([contexts, *torch.autograd.grad(contexts, inputs, direction)])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_the_gru_is_torchs_with_its_gates_rescaled():
    torch.manual_seed(0)
    ours, theirs, x = Gru(5, 4), torch.nn.GRU(5, 4), torch.randn(9, 5)
    scales = torch.tensor([1, -1, 0.5]).repeat_interleave(4)
    with torch.no_grad():
        theirs.weight_ih_l0.copy_(ours.input.weight * scales[:, None])
        theirs.weight_hh_l0.copy_(ours.state.weight * scales[:, None])
        theirs.bias_ih_l0.copy_(ours.bias.normal_() * scales)
        theirs.bias_hh_l0.zero_()
    expected = torch.cat([theirs(sentence)[0] for sentence in x.split([3, 1, 5])])
    torch.testing.assert_close(ours(x, layout(np.array([3, 1, 5]))), expected)


@pytest.mark.parametrize("changes", NETWORKS[:4])
def test_under_autocast_the_states_are_near_float32s(changes):
    member, source, target = make_member(**changes), Sentences.of([[7, 8], [9]]), Sentences.of([[5], [6, 7]])
    with torch.autocast("cpu", torch.bfloat16):
        rounded = member.force(source, target)
    rounded.sum().backward()
    exact = member.force(source, target)
    assert 0 < (rounded - exact)[:, 1:].norm() < 0.1 * exact[:, 1:].norm()


@pytest.mark.parametrize("changes", NETWORKS)
def test_a_state_depends_on_its_own_source_and_prefix_alone(changes):
    member, sources, targets = make_member(**changes), [[7, 8], [9], [5, 6, 7, 8, 9]], [[5], [6, 7, 8], [9, 9]]

    def states(sources, targets):
        return member.force(Sentences.of(sources), Sentences.of(targets))

    pairs = zip(sources, targets, strict=True)
    alone = [states([source], [target[:end]])[-1] for source, target in pairs for end in range(len(target) + 1)]
    torch.testing.assert_close(states(sources, targets), torch.stack(alone), atol=1e-4, rtol=1e-4)
    if member.card.shape.encoder_layers:
        assert not torch.allclose(states([[8, 7]], targets[:1]), states(sources[:1], targets[:1]))


def test_dropout_drops_at_its_rate_independently_and_with_the_same_mask_backwards():
    values, residual = torch.ones(500, 128, requires_grad=True), torch.randn(500, 128, requires_grad=True)
    dropout = HashedDropout()
    dropout.p = 0.25
    with CPU.training(False, np.random.default_rng(0)):
        first, second = dropout(values, residual), dropout(values)
    first.sum().backward()
    torch.testing.assert_close(values.grad, first - residual)
    assert residual.grad.eq(1).all()
    assert second.unique().tolist() == pytest.approx([0, 4 / 3])
    dropped = second == 0
    assert dropped.float().mean() == pytest.approx(0.25, abs=0.01)
    for other in (values.grad == 0, dropped.roll(1, 0), dropped.roll(1, 1)):
        assert (dropped & other).float().mean() == pytest.approx(0.25**2, abs=0.005)


def test_initialisations_differ_in_kind_and_agree_in_variance():
    network = build_network(
        Shape(encoder_layers=1, decoder_layers=1, width=64, heads=2, feed_forward=192, target_size=9)
    )
    torch.manual_seed(0)
    drawn = {}
    for init in ("uniform", "normal", "orthogonal"):
        network.initialise(init)
        drawn[init] = network.encoder[0].feed_forward.inner.weight.detach().clone()
    spread = drawn["uniform"].std().item()
    assert [matrix.std().item() for matrix in drawn.values()] == pytest.approx([spread] * 3, rel=0.03)
    assert drawn["uniform"].abs().max() < 2 * spread < drawn["normal"].abs().max()
    assert torch.linalg.cond(drawn["orthogonal"]) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("given", "heads", "feed_forward"),
    [
        ({"preset": "big"}, 16, 4096),
        ({"preset": "big", "width": 960, "heads": 24}, 24, 3840),
        ({"preset": "big", "heads": 32}, 32, 4096),
        ({"width": 100}, 2, 200),
    ],
)
def test_dimensions_that_are_not_given_follow_the_preset_and_the_width(given, heads, feed_forward):
    dimensions = ShapeSettings(**given).dimensions("tiny")
    assert (dimensions["heads"], dimensions["feed_forward"]) == (heads, feed_forward)


@pytest.mark.parametrize("given", [{"width": 130, "heads": 4}, {"preset": "big", "heads": 24}, {"heads": 3}])
def test_heads_must_divide_the_width(given):
    with pytest.raises(ValidationError, match="do not divide"):
        ShapeSettings(**given)


def test_a_saved_member_loads_as_it_was(tmp_path):
    member = make_member(direction="right-to-left")
    member.save(tmp_path)
    loaded = load_member(tmp_path, CPU)
    torch.testing.assert_close(loaded.network.state_dict(), member.network.state_dict(), rtol=0, atol=0)
    assert loaded.target_ids(["eine Katze rennt"]) == [member.target.encode(["eine Katze rennt"])[0][::-1]]
    assert loaded.target_texts(loaded.target_ids(["eine Katze rennt"])) == ["eine Katze rennt"]


def test_relu_and_its_gradient_are_torchs():
    values, slope = torch.tensor([-2.0, 0.0, 1e-30, 3.0], requires_grad=True), torch.tensor([5.0, 6.0, 7.0, -8.0])
    rectified = SignReLU(inplace=True)(values.clone())
    assert torch.equal(rectified, values.relu())
    assert torch.autograd.grad(rectified, values, slope)[0].tolist() == [0, 0, 7, -8]


@pytest.mark.parametrize("size", [2, 16, 40, 64])
def test_the_rotary_kernel_is_torchs_and_products_depend_on_the_distance_alone(size):
    torch.manual_seed(size)
    projected, direction = torch.randn(1, 3, 2, size).repeat(4, 1, 1, 1).requires_grad_(), torch.randn(3, 4, 2, size)
    turns, results = turns_of(torch.tensor([0, 3, 40, 43]), size), []
    for rotary in (KernelRotary(), Rotary()):
        turned = torch.stack(rotary(projected.clone(), turns))
        results.append([turned, *torch.autograd.grad(turned, projected, direction)])
    torch.testing.assert_close(*results)
    queries, keys, values = turned
    assert torch.equal(values, projected[:, 2])
    near, later, far = ((queries[row] * keys[column]).sum() for row, column in ((1, 0), (3, 2), (3, 0)))
    assert near.item() == pytest.approx(later.item(), abs=1e-3) != far.item()
