"""Untrained members, whose distributions are sharp, depend on the whole prefix, and often end."""

from functools import cache

import torch

from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.vocabulary import EOS, RESERVED, Vocabulary
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.native.member import NativeMember, build_network
from tutti.jobs.models.settings import Card, Shape

SOURCES = ["a dog runs", "two men sit on a bench", "a cat", "the small dog sits on the grass and a cat runs", "men"]
TARGETS = ["ein Hund rennt", "zwei Männer sitzen auf einer Bank", "eine Katze", "der kleine Hund sitzt im Gras"]
SIZES = {"encoder_layers": 1, "decoder_layers": 2, "width": 32, "heads": 2, "feed_forward": 48, "rotary": True}


@cache
def joint_vocabulary():
    return Vocabulary.learn(SOURCES * 5, TARGETS * 5, ("en", "de"), VocabularySettings(size=310))


def make_member(seed=0, device=None, direction="left-to-right", vocabulary=None, **changes):
    """The first number of each state is 100, so the first column of the output layer acts as its bias."""
    vocabulary = vocabulary or joint_vocabulary()
    source_size = None if vocabulary.joint else vocabulary.source.size
    shape = Shape(target_size=vocabulary.target.size, source_size=source_size, **SIZES | changes)
    network = build_network(shape)
    norm, output = network.decoder_norm, network.target_embedding.weight
    with torch.no_grad():
        torch.manual_seed(seed)
        for name, weight in sorted(network.named_parameters()):
            if weight.ndim == 2:
                weight.normal_(std=0.05 if "embedding" in name else 1.5 * weight.shape[1] ** -0.5)
            elif "norm" not in name:
                weight.normal_(std=0.2)
        output[:RESERVED] *= 0.1  # Bytes would spell different candidates alike.
        norm.weight *= 8
        norm.weight[0], norm.bias[0], output[:, 0] = 0, 100, 0
        output[EOS, 0], output[RESERVED:, 0] = 0.15, 0.1
    card = Card(shape=shape, direction=direction, source_length=30, target_length=30)
    return NativeMember(network, card, vocabulary, device or Cpu())


def forced_logits(member, source, tokens):
    """[len(tokens) + 1, vocabulary] as training computes them, for one sentence alone."""
    return member.output(member.force(Sentences.of([source]), Sentences.of([tokens])))


def favour(member, tokens, by):
    """Raise their logits by ten times `by`."""
    with torch.no_grad():
        member.output.weight[tokens, 0] += by / 10
    return member
