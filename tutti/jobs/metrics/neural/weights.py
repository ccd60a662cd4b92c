"""Reading weights without running anything that came with them."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from tutti.jobs.errors import InputError

ACTIVATIONS = {each.__name__.lower(): each for each in (nn.Identity, nn.Tanh, nn.Sigmoid, nn.ReLU, nn.GELU)}


def read_weights(path: Path) -> Any:
    """A checkpoint may name classes of Lightning, such as its callbacks. A plain dictionary stands in for each."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        named = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        with torch.serialization.safe_globals(
            [(OrderedDict, name) for name in named if "lightning" in name.partition(".")[0]]
        ):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError("This file holds more than weights and settings, so it is not safe to load.", path) from None
    except (RuntimeError, ValueError, SafetensorError):
        raise InputError("This file of weights is damaged or incomplete. Copy or download it again.", path) from None


def linear(weight: torch.Tensor, bias: torch.Tensor | None = None) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), bias is not None, device="meta")
    layer.weight = nn.Parameter(weight.float().contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(bias.float())
    return layer


def activation(name: str | None, path: Path) -> nn.Module:
    """By the name of its class in torch."""
    if (key := (name or "identity").rpartition(".")[2].lower()) not in ACTIVATIONS:
        raise InputError(f"This model has the activation {name}, and Tutti knows {', '.join(ACTIVATIONS)}.", path)
    return ACTIVATIONS[key]()
