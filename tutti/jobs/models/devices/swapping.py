"""Giving a network faster layers."""

from collections.abc import Mapping

from torch import nn


def swap_layers(network: nn.Module, faster: Mapping[type[nn.Module], type[nn.Module]]) -> None:
    """Each layer of exactly one of these classes becomes its subclass, and keeps its parameters."""
    for layer in network.modules():
        layer.__class__ = faster.get(type(layer), type(layer))
