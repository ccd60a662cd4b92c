"""One step of a Transformer's decoder, in a call a layer. Through torch, a step of few rows is all overhead."""

from functools import cache
from typing import Any, Self

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from tutti.jobs.decoding.cpu.attention import attend
from tutti.jobs.models.cpu_products import multiply_rows
from tutti.jobs.models.network import Network
from tutti.jobs.models.transformer import Transformer, sinusoids
from tutti.jobs.simd import LANES, load, spread, store, total

LINEARS = (
    *("self_attention.query_key_value", "self_attention.output"),
    *("source_attention.query", "source_attention.output"),
    *("feed_forward.inner", "feed_forward.output"),
)
EPSILON = 1e-5
"""That of torch's LayerNorm."""


class Stepper:
    """A frozen Transformer's decoder as arrays."""

    def __init__(self, network: Transformer) -> None:
        self.width, self.kernel = network.shape.width, _layer(network.shape.width // network.shape.heads)
        self.embedding, self.norm = network.output_weight.detach().numpy(), _norms(network.decoder_norm)[0]
        self.layers = []
        for layer in network.decoder:
            linears: list[Any] = [layer.get_submodule(name) for name in LINEARS]
            self.layers.append((_norms(layer), tuple((each.panels, each.scales) for each in linears)))

    @classmethod
    def of(cls, network: Network) -> Self | None:
        """None if the kernels do not suit the network."""
        shape = network.shape
        whole = shape.width // shape.heads % LANES == shape.feed_forward % LANES == 0
        suits = whole and network.device.type == "cpu" and shape.encoder_layers
        return cls(network) if suits and isinstance(network, Transformer) else None

    def __call__(self, tokens: Any, position: int, layers: list[Any], used: int, past: Any, source: Any) -> Tensor:
        """Each of `layers` is its own keys and values, which are written from slot `used` on, and then the source's.

        `past` and `source` are the arrays of a `Reach`.
        """
        x = self.embedding[tokens] * np.float32(self.width**0.5) + _sinusoid(position, self.width)
        for weights, arrays in zip(self.layers, layers, strict=True):
            self.kernel(x, *weights, *arrays, used, past, source)
        return torch.from_numpy(_normalised(x, self.norm))


def _norms(module: nn.Module) -> Any:
    """[norms, 2, width], the gain and the shift of each."""
    norms = [torch.stack([each.weight, each.bias]) for each in module.modules() if isinstance(each, nn.LayerNorm)]
    return torch.stack(norms).detach().numpy()


@cache
def _sinusoid(position: int, width: int) -> Any:
    return sinusoids(torch.tensor([position]), width).numpy()


@cache
def _layer(size: int) -> Any:
    """`Layer.forward` in place, for heads of one size."""

    @njit(cache=True, nogil=True, error_model="numpy")
    def layer(x: Any, norms: Any, linears: Any, own: Any, memory: Any, used: int, past: Any, source: Any) -> None:
        query_key_value, own_out, query, source_out, inner, last = linears
        rows, heads = len(x), x.shape[1] // size
        context = np.empty((rows, heads, size), np.float32)

        projected = _projected(x, norms[0], query_key_value).reshape(rows, 3, heads, size)
        for row in range(rows):
            for head in range(heads):
                for lane in range(0, size, LANES):
                    store(own[0], (used + row, head, lane), load(projected, (row, 1, head, lane)))
                    store(own[1], (used + row, head, lane), load(projected, (row, 2, head, lane)))
        attend(size, projected[:, 0], own[0], own[1], past[0], past[1], past[2], context)
        multiply_rows(context.reshape(x.shape), own_out, x, x)

        queries = _projected(x, norms[1], query).reshape(context.shape)
        attend(size, queries, memory[0], memory[1], source[0], source[1], source[2], context)
        multiply_rows(context.reshape(x.shape), source_out, x, x)

        hidden = _projected(x, norms[2], inner)
        multiply_rows(np.maximum(hidden, np.float32(0), hidden), last, x, x)

    return layer


@njit(cache=True, nogil=True)
def _projected(x: Any, norm: Any, linear: Any) -> Any:
    out = np.empty((len(x), linear[1].shape[1]), np.float32)
    multiply_rows(_normalised(x, norm), linear, np.zeros((1, out.shape[1]), np.float32), out)
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _normalised(x: Any, norm: Any) -> Any:
    out, width = np.empty_like(x), x.shape[1]
    for row in range(len(x)):
        sums = squares = spread(0)
        for k in range(0, width, LANES):
            sums = sums + load(x, (row, k))
        shift = spread(-total(sums) / width)
        for k in range(0, width, LANES):
            centred = load(x, (row, k)) + shift
            squares = squares + centred * centred
        scale = spread(1 / np.sqrt(total(squares) / width + EPSILON))
        for k in range(0, width, LANES):
            store(out, (row, k), (load(x, (row, k)) + shift) * scale * load(norm, (0, k)) + load(norm, (1, k)))
    return out
