"""The Triton kernels against plain attention: on a card, or else in Triton's interpreter."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from tutti.jobs.models.device import Device
from tutti.jobs.models.native.attention import Attention, SentencePairs
from tutti.jobs.models.packed import Packed


def compare(place, dtype, heads, size, causal, share):
    from tutti.jobs.models.devices.gpu import search_kernels
    from tutti.jobs.models.devices.gpu.sentence_kernels import Offsets, attend_sentences

    def near(found, expected):
        assert (found.cpu() - expected).norm() < share * expected.norm()

    torch.manual_seed(0)
    queries = Packed(None, np.array([34, 2]), Device())
    keys = queries if causal else Packed(None, np.array([3, 65]), Device())
    pairs = SentencePairs(queries, keys, causal)
    query, both = torch.randn(36, heads, size), torch.randn(keys.offsets[-1], 2, heads, size)
    ours = [each.to(place, dtype, copy=True).requires_grad_() for each in (query, both)]
    expected = Attention()(query.requires_grad_(), *both.requires_grad_().unbind(1), pairs)
    offsets = Offsets(queries.device_offsets.to(place), keys.device_offsets.to(place), 65, causal)
    found, slope = attend_sentences(ours[0], *ours[1].unbind(1), offsets), torch.randn_like(query)
    near(found, expected)
    gradients = torch.autograd.grad(found, ours, slope.to(found))
    for pair in zip(gradients, torch.autograd.grad(expected, (query, both), slope), strict=True):
        near(*pair)

    lists = pairs.lists
    lists = type(lists)(
        *(each.to(place) for each in (lists.slots, lists.groups[-3:].clone(), lists.counts[-3:].clone())), 2
    )
    near(search_kernels.attend(ours[0][-3:], *ours[1].unbind(1), lists), expected[-3:])
    x, gain, shift = 3 * torch.randn(2, size) + 1, torch.randn(size), torch.randn(size)
    out = search_kernels.normalise(x.to(place), gain.to(place), shift.to(place), 0.1, found.new_empty(2, size))
    near(out, torch.layer_norm(x, [size], gain, shift, 0.1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU")
@pytest.mark.parametrize(("dtype", "size", "share"), [(torch.bfloat16, 64, 0.02), (torch.float32, 10, 1e-4)])
@pytest.mark.parametrize("causal", [False, True])
def test_on_a_gpu(dtype, size, share, causal):
    compare("cuda", dtype, 3, size, causal, share)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the card runs them")
def test_in_the_interpreter():
    """Triton must be told of it before its import."""
    command = [sys.executable, "-m", "tests.jobs.models.test_triton"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    compare("cpu", torch.float32, 2, 10, True, 1e-4)
    compare("cpu", torch.float32, 1, 16, False, 1e-4)
