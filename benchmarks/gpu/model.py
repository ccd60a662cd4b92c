"""Transformer big with random weights, and random sentences with the lengths of news, so that no data is needed."""

from dataclasses import dataclass

import numpy as np
import torch

from tutti.jobs.data.vocabulary import BOS, EOS, PAD, Vocabulary
from tutti.jobs.models.native.member import NativeMember, build_network
from tutti.jobs.models.settings import Card, Shape

BIG = Shape(encoder_layers=6, decoder_layers=6, width=1024, heads=16, feed_forward=4096, target_size=32000)


@dataclass(frozen=True)
class Numbers:
    """A tokeniser whose words are the ids."""

    size: int
    model, language, lowercase, eos, forbidden, blank = b"", "en", False, EOS, [PAD, BOS], []

    def encode(self, texts):
        return [list(map(int, text.split())) for text in texts]

    def decode(self, ids):
        return [" ".join(map(str, each)) for each in ids]


def random_member(shape, device):
    torch.manual_seed(1)
    with device.place:
        network = build_network(shape)
    for weight in network.parameters():
        if weight.ndim == 2:
            torch.nn.init.normal_(weight, std=0.02)
    tokenizer = Numbers(shape.target_size)
    card = Card(shape=shape, source_length=200, target_length=200)
    return NativeMember(network, card, Vocabulary(tokenizer, tokenizer), device)


def random_sentences(count, size, seed):
    """They have 28 tokens on average, and at most 120."""
    rng = np.random.default_rng(seed)
    lengths = rng.lognormal(3.2, 0.55, count).astype(int).clip(2, 120)
    return [rng.integers(5, size, length).tolist() for length in lengths]
