"""A decoder-only LLM over packed rows. Its own `forward` runs, and only its attention is replaced."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tutti.jobs.models.native.attention import Attention, BiasedAttention, KeyLists
from tutti.jobs.models.native.cache import Cache, Decode
from tutti.jobs.models.native.prefixes import Memory, Prefixes
from tutti.jobs.models.packed import Packed
from tutti.jobs.models.pretrained.sequences import Sequences

ATTENTION = "tutti"
"""Its name among transformers' implementations of attention."""


def _attention(module: nn.Module, *tensors: Tensor, packed_attention: Callable[..., Tensor], **options: Any) -> Any:
    """Between transformers' [1, heads, n, size] and packed rows."""
    query, key, value = (rows[0].transpose(0, 1).contiguous() for rows in tensors[:3])
    return packed_attention(query, key, value, options.get("scaling"), options.get("sliding_window"))[None], None


class Logits(nn.Module):
    """Cohere and Granite scale their logits, and Gemma 2 caps them."""

    def __init__(self, linear: nn.Module, scale: float, cap: float | None) -> None:
        super().__init__()
        self.linear, self.scale, self.cap = linear, scale, cap

    def forward(self, states: Tensor) -> Tensor:
        logits: Tensor = self.linear(states) * self.scale
        return (logits / self.cap).tanh() * self.cap if self.cap else logits


class DecoderOnly(nn.Module):
    def __init__(self, model: Any) -> None:
        from transformers import AttentionInterface

        super().__init__()
        AttentionInterface.register(ATTENTION, _attention)
        model.set_attn_implementation(ATTENTION)
        self.model, self.attend, self.attend_biased = model, Attention(), BiasedAttention()
        config, linear = model.config.get_text_config(), model.get_output_embeddings()
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        cap = getattr(config, "final_logit_softcapping", None)
        self.output = linear if scale == 1 and not cap else Logits(linear, scale, cap)
        self.last_position = getattr(config, "max_position_embeddings", 1 << 30) - 1

    def decode(self, prefixes: Prefixes) -> Tensor:
        """[n, width], the state from which each prefix predicts its next token."""
        layers, past = count(), prefixes.past
        assert isinstance(past, KeyLists)

        def attend(query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None) -> Tensor:
            key, value = prefixes.remember(next(layers), key.to(value.dtype), value)
            query = query if scale is None else query * (scale * query.shape[2] ** 0.5)
            return self._grouped(query.to(value.dtype), key, value, past, window)

        inputs = {
            "input_ids": prefixes.tokens[None],
            "position_ids": prefixes.positions.clamp(max=self.last_position)[None],
        }
        states: Tensor = self.model.base_model(**inputs, use_cache=False, packed_attention=attend).last_hidden_state
        return states[0]

    def fixed(self) -> list[Tensor]:
        return []

    def _grouped(self, query: Tensor, key: Tensor, value: Tensor, past: KeyLists, window: int | None) -> Tensor:
        """The query heads that share their keys become rows, so that the keys are not repeated."""
        (rows, heads, size), shared, longest = query.shape, key.shape[1], past.slots.shape[1]
        each = heads // shared
        query = query.view(rows, shared, each, size).transpose(1, 2).reshape(rows * each, shared, size)
        groups, counts = past.groups.repeat_interleave(each), past.counts.repeat_interleave(each)
        lists = KeyLists(past.slots, groups, counts, past.most_rows * each)
        if window is None or longest <= window:
            context: Tensor = self.attend(query, key, value, lists)
        else:
            too_old = torch.arange(longest, device=counts.device) < counts[:, None, None] - window
            bias = query.new_zeros(len(query), shared, longest).masked_fill_(too_old, -1e4)
            context = self.attend_biased(query, key, value, lists, bias)
        return context.view(rows, each, shared, size).transpose(1, 2).reshape(rows, heads, size)


class PromptCache(Cache):
    """A search that starts after prompts of unequal length. What they have in common is computed and kept once."""

    lengths: Tensor
    """[rows], the tokens so far, with the prompt's."""

    def __init__(self, decode: Decode, prompts: Sequences, width: int, steps: int) -> None:
        super().__init__(decode, Memory(Packed(prompts.tokens, prompts.lengths, prompts.device), [], []), width, steps)
        self.prompts = prompts
        self.expected = len(prompts.tokens) + width * len(prompts.lengths) * steps // 3

    def step(self, tokens: Tensor | None, parents: Tensor, owners: Tensor) -> Tensor:
        if tokens is None:
            return self._read_prompts()
        rows = torch.arange(len(tokens), device=tokens.device)
        self.tokens, self.positions = tokens, self.lengths.index_select(0, parents)
        self.lengths = self.positions + 1
        self.paths = nn.functional.pad(self.paths.index_select(0, parents), (0, 1))
        self.paths[rows, self.positions] = rows + self.used
        self.past = KeyLists(self.paths, rows, self.lengths, most_rows=1)
        return self._decode_fresh()

    def _read_prompts(self) -> Tensor:
        prompts, upload = self.prompts, self.prompts.device.upload
        self.tokens, self.positions, self.past = prompts.tokens, prompts.positions, prompts.past
        self.paths, self.lengths = self.memory.source.pad(upload(prompts.nodes)), upload(prompts.lengths)
        return self._decode_fresh().index_select(0, upload(prompts.last(np.ones_like(prompts.lengths))))

    def _decode_fresh(self) -> Tensor:
        self.fresh = slice(self.used, self.used + len(self.tokens))
        self.used = self.fresh.stop
        return self.decode(self)
