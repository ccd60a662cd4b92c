"""T5 and BART's relatives over packed rows, with the layers that transformers has loaded.

Their own `forward` wants padded batches, and copies the KV cache whenever a beam is reordered. These take `Prefixes`,
as the native Transformer does. Every tensor is [tokens, width], or [tokens, heads, size] on its way to attention.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tutti.jobs.models.native.attention import Attention, BiasedAttention, KeyLists, SentencePairs, Visible
from tutti.jobs.models.native.layers import Dropout
from tutti.jobs.models.native.prefixes import Memory, Prefixes, Remember
from tutti.jobs.models.packed import Packed


def _as_given(key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    return key, value


def _never_in_float16(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """T5 was trained in bfloat16, and its activations overflow float16."""

    def run(network: "T5", inputs: Any) -> Any:
        place = network.model.shared.weight.device.type
        if not torch.is_autocast_enabled(place) or torch.get_autocast_dtype(place) != torch.float16:
            return method(network, inputs)
        with torch.autocast(place, enabled=False):
            return method(network, inputs)

    return run


class EncoderDecoder(nn.Module, ABC):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.output, self.dropout = model, model.lm_head, Dropout()

    @abstractmethod
    def encode(self, source: Packed) -> Memory: ...

    @abstractmethod
    def decode(self, prefixes: Prefixes) -> Tensor:
        """[n, width], the state from which each prefix predicts its next token."""

    def fixed(self) -> list[Tensor]:
        """The parameters that fine-tuning leaves as they are."""
        return []


class T5(EncoderDecoder):
    """Raffel et al. 2020: pre-norm with RMS norms, unscaled attention, and a bias for each relative position."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.attend, self.attend_biased, self.size = Attention(), BiasedAttention(), model.config.d_kv
        config = model.config
        self.scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", config.model_type == "t5") else 1

    @_never_in_float16
    def encode(self, source: Packed) -> Memory:
        stack, visible = self.model.encoder, SentencePairs(source, source).lists
        x, bias = self.dropout(stack.embed_tokens(source.tokens)), self._bias(stack, source.positions, visible)
        for block in stack.block:
            x = self._feed_forward(block.layer[1], self._self_attention(block.layer[0], x, visible, bias, _as_given))
        x = self._norm(stack.final_layer_norm, x)
        blocks = [block.layer[1].EncDecAttention for block in self.model.decoder.block]
        return Memory(source, [self._heads(each.k(x)) for each in blocks], [self._heads(each.v(x)) for each in blocks])

    @_never_in_float16
    def decode(self, prefixes: Prefixes) -> Tensor:
        stack, memory, past = self.model.decoder, prefixes.memory, prefixes.past
        assert memory is not None
        past = past.lists
        x, bias = self.dropout(stack.embed_tokens(prefixes.tokens)), self._bias(stack, prefixes.positions, past)
        for index, (own, source, feed_forward) in enumerate(block.layer for block in stack.block):
            x = self._self_attention(own, x, past, bias, partial(prefixes.remember, index))
            query = self._query(source.EncDecAttention, self._norm(source.layer_norm, x))
            context = self.attend(query, memory.keys[index], memory.values[index], prefixes.source)
            x = self._feed_forward(feed_forward, self.dropout(source.EncDecAttention.o(context.flatten(1)), x))
        return self._norm(stack.final_layer_norm, x) * self.scale

    def fixed(self) -> list[Tensor]:
        return [weight for name, weight in self.model.named_parameters() if "relative_attention_bias" in name]

    def _self_attention(self, layer: Any, x: Tensor, visible: KeyLists, bias: Tensor, remember: Remember) -> Tensor:
        block, normed = layer.SelfAttention, self._norm(layer.layer_norm, x)
        key, value = remember(self._heads(block.k(normed)), self._heads(block.v(normed)))
        context = self.attend_biased(self._query(block, normed), key, value, visible, bias)
        return self.dropout.forward(block.o(context.flatten(1)), x)

    def _feed_forward(self, layer: Any, x: Tensor) -> Tensor:
        block, normed = layer.DenseReluDense, self._norm(layer.layer_norm, x)
        inner = (
            block.act(block.wi(normed)) if hasattr(block, "wi") else block.act(block.wi_0(normed)) * block.wi_1(normed)
        )
        return self.dropout.forward(block.wo(inner), x)

    def _bias(self, stack: Any, positions: Tensor, visible: KeyLists) -> Tensor:
        """[n, heads, longest]. A key's place in its list is its position."""
        first, longest = stack.block[0].layer[0].SelfAttention, visible.slots.shape[1]
        return torch.index_select(first.compute_bias(longest, longest)[0].transpose(0, 1), 0, positions)

    def _query(self, block: Any, normed: Tensor) -> Tensor:
        """Undoes the scaling that `Attention` will do."""
        return self._heads(block.q(normed) * self.size**0.5)

    def _heads(self, rows: Tensor) -> Tensor:
        return torch.unflatten(rows, 1, (-1, self.size))

    def _norm(self, norm: Any, x: Tensor) -> Tensor:
        return F.rms_norm(x, x.shape[1:], norm.weight, norm.variance_epsilon)


class Bart(EncoderDecoder):
    """Marian is post-norm. M2M100 and mBART are pre-norm, and mBART also normalises its embeddings."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.attend, self.post_norm = Attention(), model.config.model_type == "marian"
        if (bias := getattr(model, "final_logits_bias", None)) is not None and bias.any():
            self.output = nn.Linear(model.lm_head.in_features, model.lm_head.out_features, device="meta")
            self.output.weight, self.output.bias = model.lm_head.weight, nn.Parameter(bias[0], requires_grad=False)

    def encode(self, source: Packed) -> Memory:
        stack, visible = self.model.model.encoder, SentencePairs(source, source)
        x = self._embed(stack, source.tokens, source.positions)
        for layer in stack.layers:
            x = self._feed_forward(layer, self._self_attention(layer, x, visible, _as_given))
        x = x if self.post_norm else stack.layer_norm(x)
        pairs = [self._keys_and_values(layer.encoder_attn, x) for layer in self.model.model.decoder.layers]
        return Memory(source, [key for key, _ in pairs], [value for _, value in pairs])

    def decode(self, prefixes: Prefixes) -> Tensor:
        stack, memory = self.model.model.decoder, prefixes.memory
        assert memory is not None
        x = self._embed(stack, prefixes.tokens, prefixes.positions)
        for index, layer in enumerate(stack.layers):
            x = self._self_attention(layer, x, prefixes.past, partial(prefixes.remember, index))
            source = memory.keys[index], memory.values[index], prefixes.source
            x = self._block(layer.encoder_attn_layer_norm, x, partial(self._attention, layer.encoder_attn, *source))
            x = self._feed_forward(layer, x)
        return x if self.post_norm else torch.as_tensor(stack.layer_norm(x))

    def fixed(self) -> list[Tensor]:
        return [weight for name, weight in self.model.named_parameters() if self.post_norm and "positions" in name]

    def _embed(self, stack: Any, tokens: Tensor, positions: Tensor) -> Tensor:
        """Past the end of the table of positions, its last row serves."""
        table = stack.embed_positions
        rows = table.weight if isinstance(table, nn.Embedding) else table.weights
        places = (positions + getattr(table, "offset", 0)).clamp(max=len(rows) - 1)
        x = stack.embed_tokens(tokens) * getattr(stack, "embed_scale", 1) + F.embedding(places, rows)
        return self.dropout.forward(stack.layernorm_embedding(x) if hasattr(stack, "layernorm_embedding") else x)

    def _block(self, norm: Callable[[Tensor], Tensor], x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
        add = self.dropout.forward
        return norm(add(compute(x), x)) if self.post_norm else add(compute(norm(x)), x)

    def _self_attention(self, layer: Any, x: Tensor, visible: Visible, remember: Remember) -> Tensor:
        def compute(x: Tensor) -> Tensor:
            return self._attention(layer.self_attn, *remember(*self._keys_and_values(layer.self_attn, x)), visible, x)

        return self._block(layer.self_attn_layer_norm, x, compute)

    def _feed_forward(self, layer: Any, x: Tensor) -> Tensor:
        return self._block(layer.final_layer_norm, x, lambda x: layer.fc2(layer.activation_fn(layer.fc1(x))))

    def _attention(self, block: Any, keys: Tensor, values: Tensor, visible: Visible, x: Tensor) -> Tensor:
        query = block.q_proj(x).unflatten(1, (block.num_heads, -1))
        attended: Tensor = block.out_proj(self.attend(query, keys, values, visible).flatten(1))
        return attended

    def _keys_and_values(self, block: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return block.k_proj(x).unflatten(1, (block.num_heads, -1)), block.v_proj(x).unflatten(1, (block.num_heads, -1))
