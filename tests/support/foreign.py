"""A member that has nothing in common with Tutti's own but the protocol.

Its ids are reversed, so that the special ones are last. It is a decoder alone that reads the source as a prompt, has
biases and an untied output layer, and trains and saves only some of its parameters.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from safetensors.torch import load_file
from torch import nn

from tutti.jobs.data.vocabulary import Tokenizer, Vocabulary
from tutti.jobs.files import read_json, write_json
from tutti.jobs.models.member import WEIGHTS, Member, save_tensors
from tutti.jobs.models.settings import CARD

MAKE = "tests.support.foreign:ForeignMember"
WIDTH = 48


@dataclass(frozen=True)
class Reversed:
    inner: Tokenizer

    def __getattr__(self, name):
        if name in ("language", "lowercase", "size"):
            return getattr(self.inner, name)
        raise AttributeError(name)

    @cached_property
    def eos(self):
        return self.flip([self.inner.eos])[0]

    @cached_property
    def forbidden(self):
        return self.flip(self.inner.forbidden)

    @cached_property
    def blank(self):
        return self.flip(self.inner.blank)

    def flip(self, ids):
        return [self.size - 1 - token for token in ids]

    def encode(self, texts):
        return [self.flip(ids) for ids in self.inner.encode(texts)]

    def decode(self, ids):
        return self.inner.decode([self.flip(each) for each in ids])


class PromptReader(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.words, self.recurrence = nn.Embedding(size, WIDTH), nn.GRU(WIDTH, WIDTH, batch_first=True)
        self.prompt, self.drop, self.head = nn.Linear(WIDTH, WIDTH), nn.Dropout(0.0), nn.Linear(WIDTH, size)
        self.words.requires_grad_(False)

    def read(self, prompts):
        return self.prompt(torch.stack([self.words(ids).sum(0) for ids in prompts]))

    def forward(self, tokens, prompts, state=None):
        return self.recurrence(self.drop(self.words(tokens)) + prompts[:, None], state)


class ForeignMember(Member):
    def __init__(self, vocabulary, device, seed=0):
        torch.manual_seed(seed)
        tokenizer, network = Reversed(vocabulary.target), PromptReader(vocabulary.target.size).eval()
        device.adopt(network)
        sizes = {"source_length": 30, "width": WIDTH, "cache_width": WIDTH}
        super().__init__(
            network=network, output=network.head, device=device, source=tokenizer, target=tokenizer, **sizes
        )
        self.inner, self.seed, self.tag = vocabulary, seed, tokenizer.size - 5

    @classmethod
    def load(cls, folder, device):
        member = cls(Vocabulary.load(folder / "pieces"), device, read_json(folder / CARD)["seed"])
        member.load_weights(load_file(folder / WEIGHTS))
        return member

    def save(self, folder):
        self.inner.save(folder / "pieces")
        write_json(folder / CARD, {"make": "foreign", "seed": self.seed})
        save_tensors(folder / WEIGHTS, self.weights())

    def start(self, sources, width, steps):
        return Steps(self, self.network.read(self._tagged(sources)))

    def force(self, sources, targets):
        sources, targets = ([each[row].tolist() for row in range(len(each))] for each in (sources, targets))
        padded = nn.utils.rnn.pad_sequence(self._tagged(targets), batch_first=True)
        states, _ = self.network(padded, self.network.read(self._tagged(sources)))
        return torch.cat([own[: len(ids) + 1] for own, ids in zip(states, targets, strict=True)])

    def _tagged(self, sentences):
        return [torch.tensor([self.tag, *ids], device=self.device.place) for ids in sentences]


class Steps:
    def __init__(self, member, prompts):
        self.member, self.prompts, self.state = member, prompts, torch.zeros_like(prompts)[None]

    def step(self, tokens, parents, owners):
        tokens = torch.full_like(owners, self.member.tag) if tokens is None else tokens
        states, self.state = self.member.network(tokens[:, None], self.prompts[owners], self.state[:, parents])
        return states[:, 0]
