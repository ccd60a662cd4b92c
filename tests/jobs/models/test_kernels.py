import numpy as np
import pytest
import torch
from numba import njit

from tutti.jobs.kernels.simd import LANES, exp, load, store
from tutti.jobs.models.devices.cpu.panels import PanelLinear
from tutti.jobs.models.native.attention import Attention, KeyLists


@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(1, 1, 1), (7, 33, 17), (12, 64, 48), (5, 4100, 40), (0, 8, 8)]
)
def test_panels_multiply_as_torch_does(rows, inputs, outputs, integers):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(rows, inputs), torch.randn(outputs, inputs), torch.randn(outputs)
    layer = PanelLinear(weight, bias, integers)
    error = (layer(x) - torch.addmm(bias, x, weight.T)).abs()
    assert (error <= 1e-6 + (1e-4 if integers else 1e-6) * x.norm(dim=1)[:, None] * weight.norm(dim=1)).all()
    assert torch.equal(layer(x[-1:]), layer(x)[-1:])


def test_integers_do_not_overflow():
    x = torch.stack([torch.full((4096,), -3e4), torch.eye(4096)[0] * 1e-3, torch.zeros(4096)])
    torch.testing.assert_close(PanelLinear(x, None, integers=True)(x), x @ x.T, rtol=2e-3, atol=0)


def test_exp_is_as_good_as_float32():
    @njit
    def apply(values):
        for start in range(0, len(values), LANES):
            store(values, (start,), exp(load(values, (start,))))

    values = np.append(-np.geomspace(1e-6, 10, 1022), [0, -np.inf]).astype(np.float32)
    expected = np.exp(values.astype(np.float64))
    apply(values)
    np.testing.assert_allclose(values, expected, rtol=1e-6, atol=1e-29)


@pytest.mark.parametrize(("size", "longest"), [(16, 1), (32, 16), (64, 41)])
def test_each_row_attends_to_its_own_slots(device, size, longest):
    torch.manual_seed(0)
    groups, slots = torch.tensor([0, 0, 0, 2, 3, 3]), torch.randint(50, (5, longest))
    counts = torch.cat([torch.tensor([1, longest]), torch.randint(1, longest + 1, (4,))])
    query, (key, value) = 3 * torch.randn(6, 3, size), torch.randn(50, 2, 3, size).unbind(1)
    expected = []
    for row, (group, count) in enumerate(zip(groups, counts, strict=True)):
        own = slots[group, :count]
        weights = (torch.einsum("hd,thd->th", query[row], key[own]) / size**0.5).softmax(0)
        expected.append(torch.einsum("th,thd->hd", weights, value[own]))
    lists = KeyLists(*(each.to(device.place) for each in (slots, groups, counts)), most_rows=3)
    device.adopt(faster := Attention())
    for attend in (Attention(), faster):
        found = attend(*(each.to(device.place) for each in (query, key, value)), lists)
        torch.testing.assert_close(found.cpu(), torch.stack(expected), atol=1e-4, rtol=1e-4)
