import numpy as np
import pytest
import torch
from numba import njit

from tutti.jobs.kernels import matmul
from tutti.jobs.models.devices.cpu import linear
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.cpu.linear import IntegerLinear, Multiplier

CPU = Cpu()


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(linear, "gains_by_integers", lambda: True)


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


@pytest.mark.parametrize("seed", range(30))
def test_any_shape_and_layout_multiplies_closer_than_bfloat16(seed):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    rows, size, columns = (int(rng.choice([1, 3, 16, 17, 32, 255, 256, 257, 600])) for _ in range(3))
    left, right = (
        torch.randn(b, a).T if rng.random() < 0.5 else torch.randn(a, b) for a, b in ((rows, size), (size, columns))
    )
    left *= 10 ** torch.empty(rows, 1).uniform_(-9, 6)
    found, expected = Multiplier(right, integers=True)(left), left @ right
    assert ((found - expected).abs() <= 1e-4 * left.norm(dim=1)[:, None] * right.norm(dim=0)).all()
    torch.testing.assert_close(
        Multiplier(right, integers=True)(left, found.clone(), add=True),
        2 * found,
        rtol=1e-3,
        atol=1e-6 * found.abs().max(),
    )


def test_small_numbers_survive_beside_a_large_one_in_another_block():
    probabilities = torch.full((1, 8192), 1e-6)
    probabilities[0, 0] = 1
    weights = torch.ones(8192, 1)
    weights[:256] = 0
    assert Multiplier(weights, integers=True)(probabilities).item() == pytest.approx(7936e-6, rel=1e-3)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_what_is_not_finite_spreads_as_in_float32(bad):
    left = torch.ones(2, 40)
    left[0, 7] = bad
    for laid in (left, left.T.contiguous().T):
        found = Multiplier(torch.ones(40, 3), integers=True)(laid)
        assert found.isfinite().tolist() == [[False] * 3, [True] * 3]


@pytest.mark.parametrize(("rows", "bias"), [((333,), False), ((9, 37), True)])
def test_a_linear_layer_and_its_gradients_are_near_the_exact_ones(rows, bias):
    torch.manual_seed(0)
    layer, x, slope = IntegerLinear(48, 70, bias), torch.randn(*rows, 48, requires_grad=True), torch.randn(*rows, 70)
    results = []
    for enabled in (True, False):
        with CPU.training(enabled, None):
            results.append([out := layer(x), *torch.autograd.grad(out, [x, layer.weight], slope)])
    assert all(0 < error(*pair) < 5e-4 for pair in zip(*results, strict=True))


def test_stacks_of_matrices():
    torch.manual_seed(0)
    start, left, right = torch.randn(3, 5, 9), torch.randn(3, 5, 300), torch.randn(3, 9, 300).mT
    found = CPU.multiply_stacks(left, right, start, beta=7, alpha=-2, mixed_precision=True)
    assert 0 < error(found, 7 * start - 2 * left @ right) < 5e-4


def test_the_tile_of_other_processors_gives_the_same_product(monkeypatch):
    left, right = torch.randn(7, 300), torch.randn(300, 90)
    expected = Multiplier(right, integers=True)(left)
    monkeypatch.setattr(matmul, "ABREAST", {1: 4, 4: 1}[matmul.ABREAST])
    monkeypatch.setattr(matmul, "_multiply", njit(matmul._multiply.py_func))
    torch.testing.assert_close(Multiplier(right, integers=True)(left), expected)
