"""A native Transformer's weights in CTranslate2's format, so that it does the same arithmetic."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec

from tutti.jobs.data.vocabulary import BOS, EOS, UNK
from tutti.jobs.errors import InputError
from tutti.jobs.models.member import Member
from tutti.jobs.models.native.layers import ROTARY_BASE
from tutti.jobs.models.native.member import NativeMember
from tutti.jobs.models.native.transformer import Block, Layer, Transformer, sinusoids
from tutti.jobs.models.settings import Shape
from tutti.jobs.systems.serving.folder import POSITIONS, TOKENIZER
from tutti.jobs.systems.serving.spec import Quantization

DISTIL = "Make it the teacher of one Transformer, with `{kind: train, teacher: NAME}`, and export the student."


def convert(member: Member, folder: Path, quantization: Quantization | None = None) -> None:
    """Tokens are named as SentencePiece names them, and CTranslate2 itself ends each source."""
    if not isinstance(member, NativeMember):
        fix = "Export it with --format transformers, and give that folder to CTranslate2's ct2-transformers-converter."
        raise InputError(f"This member began as a pretrained model. {fix}")
    if not isinstance(network := member.network, Transformer):
        raise InputError(f"CTranslate2 cannot run RNNsearch. {DISTIL}")
    shape = network.shape
    spec = TransformerSpec(
        _stack(TransformerEncoderSpec, shape.encoder_layers, shape),
        _stack(TransformerDecoderSpec, shape.decoder_layers, shape),
    )
    for stack, layers, norm in (
        (spec.encoder, network.encoder, network.encoder_norm),
        (spec.decoder, network.decoder, network.decoder_norm),
    ):
        _copy_norm(stack, norm)
        stack.position_encodings.encodings = _array(sinusoids(torch.arange(POSITIONS), shape.width))
        for theirs, layer in zip(stack.layer[-len(layers) :], layers, strict=True):
            _copy_layer(theirs, cast(Layer, layer))
    spec.encoder.embeddings[0].weight = _array((network.source_embedding or network.target_embedding).weight)
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = _array(network.target_embedding.weight)

    source, target = member.vocabulary.sides(member.direction)
    spec.register_source_vocabulary(source.pieces)
    spec.register_target_vocabulary(target.pieces)
    config = spec.config
    config.bos_token = config.decoder_start_token = target.pieces[BOS]
    config.eos_token, config.unk_token, config.add_source_eos = target.pieces[EOS], target.pieces[UNK], True
    config.layer_norm_epsilon = network.decoder_norm.eps
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))
    member.vocabulary.save(folder / TOKENIZER)


def _stack(spec: Any, depth: int, shape: Shape) -> Any:
    """CTranslate2 adds no sinusoids if the first layer is rotary. So one goes before it, tiny and with no effect."""
    if not shape.rotary:
        return spec(depth, shape.heads)
    stack = spec(1, shape.heads, head_dim=1)
    (idle,) = stack.layer
    attentions = [(idle.self_attention, [3]), *([(idle.attention, [1, 2])] if hasattr(idle, "attention") else [])]
    blocks = [(block, block.linear, counts) for block, counts in attentions]
    for block, linears, counts in [*blocks, (idle.ffn, [idle.ffn.linear_0, idle.ffn.linear_1], [1])]:
        _copy_norm(block, torch.nn.LayerNorm(shape.width))
        sizes = [*((count * shape.heads, shape.width) for count in counts), (shape.width, shape.heads)]
        for linear, size in zip(linears, sizes, strict=True):
            linear.weight = torch.zeros(size)
    stack.layer += spec(depth, shape.heads, rotary_dim=0, rotary_interleave=False, rotary_base=ROTARY_BASE).layer
    return stack


def _copy_layer(theirs: Any, layer: Layer) -> None:
    attention, feed_forward = layer.self_attention, layer.feed_forward
    _copy_block(theirs.self_attention, attention, theirs.self_attention.linear, [attention.query_key_value])
    if source := layer.source_attention:
        _copy_block(theirs.attention, source, theirs.attention.linear, [source.query, source.key_value])
    _copy_block(theirs.ffn, feed_forward, [theirs.ffn.linear_0, theirs.ffn.linear_1], [feed_forward.inner])


def _copy_block(theirs: Any, block: Block, linears: Sequence[Any], inputs: Sequence[torch.nn.Linear]) -> None:
    _copy_norm(theirs, block.norm)
    for linear, own in zip(linears, [*inputs, block.output], strict=True):
        linear.weight = _array(own.weight)


def _copy_norm(theirs: Any, norm: Any) -> None:
    theirs.layer_norm.gamma, theirs.layer_norm.beta = _array(norm.weight), _array(norm.bias)


def _array(weight: torch.Tensor) -> torch.Tensor:
    """A copy, since CTranslate2 quantises in place."""
    return weight.detach().cpu().clone()
