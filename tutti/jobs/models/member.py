"""A member is anything that gives a distribution over the next token. The other jobs know no more of one than this.

Ids cross this boundary bare, with no special token at either end. Whatever a model needs around them (a start token, a
language tag, a prompt) it adds itself. Only the id that ends a sentence is known outside, as `target.eos`.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from tutti.jobs.arrays import IdLists, Indices
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.errors import JobError
from tutti.jobs.files import replacing
from tutti.jobs.models.device import Device
from tutti.jobs.models.settings import Direction

"""In a member's folder. Its key `make` names the class in `loading.MAKES` that reads the folder."""
WEIGHTS = "weights.safetensors"
"""In a member's folder: what `Member.weights` gave. A checkpoint holds the same names."""

ParameterGroup = Literal["matrices", "embeddings", "vectors"]


class Tokenizer(Protocol):
    """Text to ids and back, for one side. Equal tokenisers give equal ids."""

    @property
    def language(self) -> str: ...

    @property
    def lowercase(self) -> bool: ...

    @property
    def size(self) -> int:
        """As many ids as the output layer has logits."""

    @property
    def eos(self) -> int:
        """The id that ends a sentence."""

    @property
    def forbidden(self) -> list[int]:
        """The ids that must never be generated, such as control tokens and line breaks."""

    @property
    def blank(self) -> list[int]:
        """The ids that give white space and nothing else."""

    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    def decode(self, ids: IdLists) -> list[str]: ...


class Decoding(Protocol):
    """A search under way, with its KV cache."""

    def step(self, tokens: Tensor | None, parents: Tensor, owners: Tensor) -> Tensor:
        """The states [n, ...] of the last step's rows `parents` [n], continued by `tokens` [n].

        `owners` [n] are the rows' sentences, sorted. A row may have many children or none. The first step has no
        tokens, and one row for each sentence.
        """


@dataclass(kw_only=True, eq=False)
class Member(ABC):
    """A new make writes the four abstract methods. The others follow from them, and it may override any."""

    network: nn.Module
    """Holds every parameter, and has been through `device.adopt`. Those that require a gradient are trained."""
    output: nn.Module
    """From the states that `start` and `force` give to logits. A linear layer gets the device's fused paths."""
    device: Device
    source: Tokenizer
    target: Tokenizer
    """What the network reads and writes, so a target-to-source member has them swapped."""
    direction: Direction = "left-to-right"
    source_length: int
    """Tokens in a long source. A far longer line is split."""
    width: int
    """Of its layers, which scales the default learning rates."""
    cache_width: int
    """The numbers that a search keeps for each target token."""
    pads: bool = True
    """Whether a batch costs as much as if all were its longest sentence. Training then batches by length."""
    back_tag: int | None = None
    """If it has learnt both directions: the id that, before a text of its target language, asks for the way back."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Path, device: Device) -> Self:
        """In evaluation mode."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write CARD, WEIGHTS and whatever else `load` reads."""

    @abstractmethod
    def start(self, sources: IdLists, width: int, steps: int) -> Decoding:
        """Begin a search of at most `steps` steps, in which no sentence has more than `width` rows."""

    @abstractmethod
    def force(self, sources: Sentences | None, targets: Sentences) -> Tensor:
        """Teacher forcing: the states that predict each target's tokens and then its end, one target after another.

        A language model is trained without sources, and ignores any that it is given.
        """

    def loss(
        self, sources: Sentences | None, targets: Sentences, smoothing: float, consistency: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The cross-entropy summed over tokens, with label smoothing and without. Only the first has a gradient.

        With `consistency` it is the mean of two passes, each under its own dropout, that are drawn towards each other.
        """
        labels = self._labels(targets)
        if not consistency:
            states = self.force(sources, targets)
            return self.device.cross_entropy(states, self.output, self.device.upload(labels), smoothing)
        twice = np.tile(np.arange(len(targets)), 2)
        passes = self.force(sources and sources.take(twice), targets.take(twice)).chunk(2)
        states, wanted = torch.stack(passes, 1).flatten(0, 1), self.device.upload(labels.repeat(2))
        loss, plain = self.device.cross_entropy(states, self.output, wanted, smoothing, consistency)
        return loss / 2, plain / 2

    def log_probabilities(
        self, sources: IdLists, lists: Sequence[IdLists], temperature: float = 1, limits: Indices | None = None
    ) -> Tensor:
        """[candidates], log P(candidate, end | source) for each source's list in turn, with gradients if they are on.

        A candidate that is as long as its list's limit had no choice but to end, so its end does not count.
        """
        owners = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
        targets = Sentences.of([ids for each in lists for ids in each])
        states, labels = self.force(Sentences.of(sources).take(owners), targets), self._labels(targets)
        candidates, rows = self._counted(targets, lists, limits)
        return self._totals(states, rows, labels[rows], candidates[rows], len(targets), temperature)

    @staticmethod
    def _counted(targets: Sentences, lists: Sequence[IdLists], limits: Indices | None) -> tuple[Indices, Indices]:
        """The candidate of each label, and the labels that count."""
        candidates, ends = np.arange(len(targets)).repeat(targets.lengths + 1), np.cumsum(targets.lengths + 1) - 1
        forced = ends[:0] if limits is None else ends[targets.lengths == limits.repeat(list(map(len, lists)))]
        return candidates, np.delete(np.arange(len(candidates)), forced)

    def frozen(self, fast: bool = False, half: bool = True) -> Self:
        """A copy in its fastest form for `device.inference`. After an update, make another."""
        frozen = copy(self)
        frozen.network, frozen.output = self.device.freeze(self.network, self.output, fast, half)
        return frozen

    def parameters(self) -> dict[Tensor, ParameterGroup]:
        """Those that are trained. The output layer counts among the embeddings, which Muon leaves to AdamW."""
        tables = [each for each in self.network.modules() if isinstance(each, nn.Embedding)]
        embeddings = {weight for each in (*tables, self.output) for weight in each.parameters()}
        return {
            weight: "vectors" if weight.ndim != 2 else "embeddings" if weight in embeddings else "matrices"
            for weight in self.network.parameters()
            if weight.requires_grad
        }

    def weights(self) -> dict[str, Tensor]:
        """The live tensors that are trained, and so saved and averaged. A tied one stands once."""
        return {name: weight.detach() for name, weight in self.network.named_parameters() if weight.requires_grad}

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        for name, weight in self.weights().items():
            weight.copy_(weights[name])

    def set_dropout(self, rate: float) -> None:
        for layer in self.network.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = rate

    def describe(self) -> dict[str, Any]:
        """What a run's summary says of the model."""
        return {}

    def note_lengths(self, source_length: int, target_length: int) -> None:
        """Before training: the tokens in the corpus's long sentences."""
        self.source_length = max(self.source_length, source_length)

    def learn_both_directions(self, wanted: bool) -> bool:
        """Before training: take a `back_tag` if it can, or else give up the one that it would now forget."""
        return False

    def resegment(self, corpus: Tokens, rate: float, seed: int, epoch: int) -> Tokens:
        """The same text in pieces that are drawn at random."""
        raise JobError("This model's tokeniser cannot sample segmentations. Leave subword_sampling out.")

    def learn_shortlist(self, sources: Sentences, targets: Sentences) -> None:  # noqa: B027
        """After training: learn what `shortlisted` needs."""

    def shortlisted(self, sources: IdLists) -> tuple[Indices, Indices] | None:
        """The tokens that are worth considering for each sentence, end to end, and their offsets. None means all."""
        return None

    def target_ids(self, texts: Sequence[str]) -> list[list[int]]:
        """In the order that the decoder writes them."""
        return [self._ordered(ids) for ids in self.target.encode(texts)]

    def target_texts(self, sentences: IdLists) -> list[str]:
        """The inverse of `target_ids`."""
        return self.target.decode([self._ordered(ids) for ids in sentences])

    def _ordered(self, ids: Sequence[int]) -> list[int]:
        return list(reversed(ids) if self.direction == "right-to-left" else ids)

    def _labels(self, targets: Sentences) -> Indices:
        return np.insert(targets.ids.astype(np.int64), targets.offsets[1:], self.target.eos)

    def _totals(
        self, states: Tensor, rows: Indices, tokens: Indices, candidates: Indices, count: int, temperature: float
    ) -> Tensor:
        """[count], for each candidate the sum over its tokens, each of which follows a row of the states."""
        terms = self.device.log_probabilities(states, self.output, self.target.size, rows, tokens, temperature)
        return terms.new_zeros(count).index_add(0, self.device.upload(candidates), terms)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as draft:
        save_file({name: tensor.cpu() for name, tensor in tensors.items()}, draft, metadata)
