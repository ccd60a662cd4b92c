"""A Transformer or RNNsearch with its vocabulary, and the self-contained folder that holds them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.torch import load_file
from torch import Tensor

from tutti.jobs.arrays import IdLists, Indices
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.data.vocabulary import BOS, EOS, Vocabulary
from tutti.jobs.files import write_json
from tutti.jobs.models.device import Device
from tutti.jobs.models.member import WEIGHTS, Decoding, Member, save_tensors
from tutti.jobs.models.native.network import Network
from tutti.jobs.models.native.prefixes import Forced, Memory
from tutti.jobs.models.native.rnnsearch import RNNSearch
from tutti.jobs.models.native.shortlist import Shortlist
from tutti.jobs.models.native.transformer import Transformer
from tutti.jobs.models.native.tree import Tree
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.settings import CARD, Architecture, Card, Shape

VOCABULARY, SHORTLIST = "vocabulary", "shortlist.safetensors"
ARCHITECTURES: dict[Architecture, type[Network]] = {"transformer": Transformer, "rnnsearch": RNNSearch}


def build_network(shape: Shape) -> Network:
    return ARCHITECTURES[shape.architecture](shape)


class NativeMember(Member):
    """Its encoder reads a source followed by EOS, and its decoder starts from BOS."""

    network: Network

    def __init__(self, network: Network, card: Card, vocabulary: Vocabulary, device: Device) -> None:
        device.adopt(network)
        shape, (source, target) = card.shape, vocabulary.sides(card.direction)
        super().__init__(
            network=network.eval(),
            output=network.output_layer(),
            device=device,
            source=source,
            target=target,
            direction=card.direction,
            source_length=card.source_length,
            width=shape.width,
            cache_width=2 * shape.decoder_layers * shape.width,
            pads=isinstance(network, RNNSearch),
            back_tag=BOS if card.both_directions else None,
        )
        self.card, self.vocabulary = card, vocabulary
        self.shortlist: Shortlist | None = None

    @classmethod
    def load(cls, folder: Path, device: Device) -> Self:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        network = build_network(card.shape)
        network.load_state_dict(load_file(folder / WEIGHTS))
        member = cls(network, card, Vocabulary.load(folder / VOCABULARY), device)
        member.shortlist = Shortlist.load(folder / SHORTLIST) if (folder / SHORTLIST).exists() else None
        return member

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder / VOCABULARY)
        write_json(folder / CARD, self.card.model_dump())
        save_tensors(folder / WEIGHTS, self.weights())
        if self.shortlist:
            self.shortlist.save(folder / SHORTLIST)

    def start(self, sources: IdLists, width: int, steps: int) -> Decoding:
        memory = self._encode(Sentences.of(sources))
        assert memory is not None, "A language model does not search."
        return self.network.cache_type(self.network.decode, memory, width, steps)

    def force(self, sources: Sentences | None, targets: Sentences) -> Tensor:
        return self.network.decode(Forced(self._packed(targets, BOS), self._encode(sources)))

    def log_probabilities(
        self, sources: IdLists, lists: Sequence[IdLists], temperature: float = 1, limits: Indices | None = None
    ) -> Tensor:
        """Each source and each distinct prefix is computed once."""
        tree = Tree(lists, self._encode(Sentences.of(sources)), self.device, limits)
        return self._totals(self.network.decode(tree), *tree.edges, sum(map(len, lists)), temperature)

    def describe(self) -> dict[str, Any]:
        return {"shape": self.card.shape.model_dump()}

    def note_lengths(self, source_length: int, target_length: int) -> None:
        super().note_lengths(source_length, target_length)
        lengths = {"source_length": self.source_length, "target_length": max(self.card.target_length, target_length)}
        self.card = self.card.model_copy(update=lengths)

    def learn_both_directions(self, wanted: bool) -> bool:
        both = wanted and self.vocabulary.joint
        self.back_tag, self.card = BOS if both else None, self.card.model_copy(update={"both_directions": both})
        return both

    def resegment(self, corpus: Tokens, rate: float, seed: int, epoch: int) -> Tokens:
        return corpus.resegmented(self.vocabulary, rate, seed, epoch)

    def learn_shortlist(self, sources: Sentences, targets: Sentences) -> None:
        self.shortlist = Shortlist.learn(sources, targets, self.source.size, self.target.size)

    def shortlisted(self, sources: IdLists) -> tuple[Indices, Indices] | None:
        ended = [[*ids, EOS] for ids in sources]
        return self.shortlist.choices(ended, self.target.size, copy=self.vocabulary.joint) if self.shortlist else None

    def _encode(self, sources: Sentences | None) -> Memory | None:
        return self.network.encode(self._packed(sources, EOS)) if sources and self.card.shape.encoder_layers else None

    def _packed(self, sentences: Sentences, mark: int) -> Packed:
        """With BOS before each sentence, or EOS after it."""
        places = sentences.offsets[:-1] if mark == BOS else sentences.offsets[1:]
        tokens = self.device.upload(np.insert(sentences.ids.astype(np.int64), places, mark))
        return Packed(tokens, sentences.lengths + 1, self.device)
