"""A pretrained model as a member."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from tutti.jobs.arrays import IdLists, Indices
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.files import link, write_json
from tutti.jobs.hub import MODEL
from tutti.jobs.models.device import Device
from tutti.jobs.models.member import WEIGHTS, Decoding, Member, save_tensors
from tutti.jobs.models.native.cache import Cache
from tutti.jobs.models.native.prefixes import Forced, Memory
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.pretrained.decoder_only import DecoderOnly, PromptCache
from tutti.jobs.models.pretrained.encoder_decoders import T5, Bart, EncoderDecoder
from tutti.jobs.models.pretrained.folders import link_model
from tutti.jobs.models.pretrained.prompts import PLACE
from tutti.jobs.models.pretrained.sequences import Sequences
from tutti.jobs.models.pretrained.settings import SOURCE, Card
from tutti.jobs.models.pretrained.tokenizer import Pieces, PretrainedTokenizer
from tutti.jobs.models.pretrained.weights import add_adapter, load_model
from tutti.jobs.models.settings import CARD


class PretrainedMember(Member):
    network: EncoderDecoder | DecoderOnly
    source: PretrainedTokenizer
    target: PretrainedTokenizer

    def __init__(self, folder: Path, card: Card, model: Any, device: Device) -> None:
        """`model` is what transformers has loaded from the member's `folder`."""
        self.folder, self.card, self.pieces = folder, card, Pieces(folder / MODEL)
        network, config = self._network(model), model.config.get_text_config(decoder=True)
        model.requires_grad_(True)
        for weight in network.fixed():
            weight.requires_grad_(False)
        if card.lora:
            add_adapter(model, card.lora)
        device.adopt(network)
        heads = config.num_attention_heads
        key_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        source, target = tokenizers(card, self.pieces, len(model.get_output_embeddings().weight))
        super().__init__(
            network=network.eval(),
            output=network.output,
            device=device,
            source=source,
            target=target,
            direction=card.direction,
            source_length=card.source_length,
            width=config.hidden_size,
            cache_width=2
            * config.num_hidden_layers
            * (getattr(config, "num_key_value_heads", None) or heads)
            * key_size,
            pads=False,
        )

    @classmethod
    def load(cls, folder: Path, device: Device) -> Self:
        card = Card.model_validate_json((folder / CARD).read_bytes())
        member = cls(folder, card, load_model(folder / MODEL, card.make, device), device)
        if card.lora and (folder / WEIGHTS).exists():
            member.load_weights(load_file(folder / WEIGHTS))
        return member

    def save(self, folder: Path) -> None:
        write_json(folder / CARD, self.card.model_copy(update={"source_length": self.source_length}).model_dump())
        if self.card.lora:
            link_model(self.folder, folder)
            save_tensors(folder / WEIGHTS, self.weights())
            return
        link_model(self.folder, folder, weights=False)
        model = self.network.model
        buffers = model.state_dict().keys() & dict(model.named_buffers()).keys()
        tensors = dict(model.named_parameters()) | {name: model.get_buffer(name) for name in buffers}
        save_tensors(folder / WEIGHTS, {name: each.detach() for name, each in tensors.items()}, {"format": "pt"})
        link(folder / WEIGHTS, folder / MODEL / "model.safetensors")

    def weights(self) -> dict[str, Tensor]:
        """Under transformers' own names."""
        return {name.removeprefix("model."): weight for name, weight in super().weights().items()}

    def parameters(self) -> dict[Tensor, Any]:
        """An LLM keeps the 16 bits that it came in until it is trained."""
        for weight in (trained := super().parameters()):
            weight.data = weight.data.float()
        return trained

    def log_probabilities(
        self, sources: IdLists, lists: Sequence[IdLists], temperature: float = 1, limits: Indices | None = None
    ) -> Tensor:
        """Each source and each distinct prefix is computed once."""
        tree, targets = self._sequences(sources, lists), Sentences.of([ids for each in lists for ids in each])
        nodes, labels = tree.last(targets.lengths + 1), self._labels(targets)
        candidates, counted = self._counted(targets, lists, limits)
        counted = counted[np.argsort(nodes[counted], kind="stable")]
        needed, rows = np.unique(nodes[counted], return_inverse=True)
        states = self.network.decode(tree).index_select(0, self.device.upload(needed))
        return self._totals(states, rows, labels[counted], candidates[counted], len(targets), temperature)

    def frozen(self, fast: bool = False, half: bool = True) -> Self:
        overflows = isinstance(self.network, T5) and self.device.rough_dtype == torch.float16
        return super().frozen(fast, half and not overflows)

    def describe(self) -> dict[str, Any]:
        return {"model": self.card.origin, "lora": self.card.lora}

    @abstractmethod
    def _network(self, model: Any) -> EncoderDecoder | DecoderOnly: ...

    @abstractmethod
    def _sequences(self, sources: IdLists, lists: Sequence[IdLists]) -> Sequences:
        """Each candidate, after all that the decoder reads before it."""


class EncoderDecoderMember(PretrainedMember):
    network: EncoderDecoder

    def __init__(self, folder: Path, card: Card, model: Any, device: Device) -> None:
        super().__init__(folder, card, model, device)
        before, after = self.pieces.encode([part.strip() for part in (card.prompt or SOURCE).split(SOURCE)])
        source_tag, target_tag = ([self.pieces.only(tag)] if tag else [] for tag in (card.source_tag, card.target_tag))
        if card.tags_last:
            self.before, self.after, self.lead = before, [*after, self.source.eos, *source_tag], target_tag
        else:
            self.before, self.after = [*source_tag, *before], [*after, self.source.eos]
            start = model.generation_config.decoder_start_token_id
            self.lead = [model.config.decoder_start_token_id if start is None else start, *target_tag]

    def start(self, sources: IdLists, width: int, steps: int) -> Decoding:
        return _AfterLead(Cache(self.network.decode, self._encode(sources), width, steps + len(self.lead)), self.lead)

    def force(self, sources: Sentences | None, targets: Sentences) -> Tensor:
        assert sources is not None
        inputs = self._packed([[*self.lead, *ids] for ids in targets.lists()])
        states = self.network.decode(Forced(inputs, self._encode(sources.lists())))
        in_lead = inputs.offsets[:-1, None] + np.arange(len(self.lead) - 1)
        return states.index_select(0, self.device.upload(np.delete(np.arange(len(states)), in_lead.ravel())))

    def _network(self, model: Any) -> EncoderDecoder:
        return T5(model) if hasattr(model, "encoder") else Bart(model)

    def _sequences(self, sources: IdLists, lists: Sequence[IdLists]) -> Sequences:
        return Sequences([[[*self.lead, *ids] for ids in each] for each in lists], self._encode(sources), self.device)

    def _encode(self, sources: IdLists) -> Memory:
        return self.network.encode(self._packed([[*self.before, *ids, *self.after] for ids in sources]))

    def _packed(self, sentences: IdLists) -> Packed:
        packed = Sentences.of(sentences)
        return Packed(self.device.upload(packed.ids.astype(np.int64)), packed.lengths, self.device)


class _AfterLead:
    """A `Decoding` whose first step reads the start token and the language's tag."""

    def __init__(self, cache: Cache, lead: list[int]) -> None:
        self.cache, self.lead = cache, lead

    def step(self, tokens: Tensor | None, parents: Tensor, owners: Tensor) -> Tensor:
        inputs = [torch.full_like(owners, token) for token in self.lead] if tokens is None else [tokens]
        return [self.cache.step(each, parents, owners) for each in inputs][-1]


class DecoderOnlyMember(PretrainedMember):
    network: DecoderOnly

    def start(self, sources: IdLists, width: int, steps: int) -> Decoding:
        return PromptCache(self.network.decode, Sequences([self.prompts(sources)], None, self.device), width, steps)

    def force(self, sources: Sentences | None, targets: Sentences) -> Tensor:
        given = [[]] * len(targets) if sources is None else sources.lists()
        tree = self._sequences(given, [[ids] for ids in targets.lists()])
        return self.network.decode(tree).index_select(0, self.device.upload(tree.last(targets.lengths + 1)))

    def prompts(self, sources: IdLists) -> list[list[int]]:
        """A source is segmented anew with its prompt, as the model has always seen its text."""
        if self.card.prompt is None:
            start = self.pieces.inner.bos_token_id
            return [[self.pieces.inner.eos_token_id if start is None else start]] * len(sources)
        texts = self.source.decode(sources)
        prompts = self.pieces.encode([self.card.prompt.replace(PLACE, self.pieces.defused(text)) for text in texts])
        return [ids or [self.target.eos] for ids in prompts]

    def _network(self, model: Any) -> DecoderOnly:
        return DecoderOnly(model)

    def _sequences(self, sources: IdLists, lists: Sequence[IdLists]) -> Sequences:
        """One tree for all, so that the instruction and the examples are computed once."""
        pairs = zip(self.prompts(sources), lists, strict=True)
        return Sequences([[[*prompt, *ids] for prompt, each in pairs for ids in each]], None, self.device)


def tokenizers(card: Card, pieces: Pieces, size: int) -> tuple[PretrainedTokenizer, PretrainedTokenizer]:
    """The source's and the target's, for an output layer of `size`."""
    eos, after = pieces.only(card.end) if card.end else pieces.inner.eos_token_id, ""
    if card.make == "decoder-only" and card.prompt:
        after = "\n" if card.prompt.endswith("\n") else "" if pieces.inner.chat_template else ": "
    vocabulary = hash(frozenset(pieces.ids.items()))
    return (
        PretrainedTokenizer(pieces, vocabulary, card.languages[0], size, eos, target=False),
        PretrainedTokenizer(pieces, vocabulary, card.languages[1], size, eos, target=True, after=after),
    )
