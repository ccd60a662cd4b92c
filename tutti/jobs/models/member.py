"""A trained network with its vocabulary, and the self-contained folder that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from tutti.jobs.data.vocabulary import EOS, Tokenizer, Vocabulary
from tutti.jobs.files import replacing, write_json
from tutti.jobs.models.network import Network
from tutti.jobs.models.rnnsearch import RNNSearch
from tutti.jobs.models.settings import Architecture, Card, Shape
from tutti.jobs.models.shortlist import Shortlist
from tutti.jobs.models.transformer import Transformer

CARD, WEIGHTS, VOCABULARY, SHORTLIST = "member.json", "weights.safetensors", "vocabulary", "shortlist.safetensors"
"""All that a member needs of its folder."""

ARCHITECTURES: dict[Architecture, type[Network]] = {"transformer": Transformer, "rnnsearch": RNNSearch}


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def build_network(shape: Shape) -> Network:
    return ARCHITECTURES[shape.architecture](shape)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        save_file(tensors, draft, metadata)


@dataclass
class Member:
    """`source` and `target` are what the network reads and writes, so a target-to-source member has them swapped."""

    network: Network
    card: Card
    vocabulary: Vocabulary
    shortlist: Shortlist | None = None

    @classmethod
    def load(cls, folder: Path, device: torch.device | None = None, weights: Path | None = None) -> Self:
        """Ready to translate, on the GPU if there is one. `weights` may name one of the run's checkpoints."""
        card = Card.model_validate_json((folder / CARD).read_bytes())
        network = build_network(card.shape)
        network.load_state_dict(load_file(weights or folder / WEIGHTS))
        shortlist = Shortlist.load(folder / SHORTLIST) if (folder / SHORTLIST).exists() else None
        return cls(network.to(device or default_device()).eval(), card, Vocabulary.load(folder / VOCABULARY), shortlist)

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder / VOCABULARY)
        write_json(folder / CARD, self.card.model_dump())
        save_tensors(folder / WEIGHTS, self.network.state_dict())
        if self.shortlist:
            self.shortlist.save(folder / SHORTLIST)

    @property
    def source(self) -> Tokenizer:
        return self.vocabulary.target if self.card.direction == "target-to-source" else self.vocabulary.source

    @property
    def target(self) -> Tokenizer:
        return self.vocabulary.source if self.card.direction == "target-to-source" else self.vocabulary.target

    def source_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """As the encoder reads them, with EOS."""
        return [[*ids, EOS] for ids in self.source.encode(texts)]

    def target_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """In the order that the decoder writes them, with neither BOS nor EOS."""
        return [self._ordered(ids) for ids in self.target.encode(texts)]

    def target_texts(self, sentences: Sequence[Sequence[int]]) -> list[str]:
        """The inverse of `target_ids`."""
        return self.target.decode([self._ordered(ids) for ids in sentences])

    def _ordered(self, ids: Sequence[int]) -> list[int]:
        return list(reversed(ids) if self.card.direction == "right-to-left" else ids)
