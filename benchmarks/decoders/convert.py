"""A member's weights in a peer's format, so that both sides do the same arithmetic.

Run in the peer's environment: `python -m benchmarks.decoders.convert ctranslate2|marian MEMBER FOLDER`.
CTranslate2's converter is that of `tutti export`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from tutti.jobs.data.vocabulary import EOS, UNK
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.loading import load_member


def to_marian(network, folder):
    """Only the same shape, as Marian's pre-norm layers are another function. It is kept from ever ending a sentence."""
    shape, arrays = network.shape, {}

    def linear(prefix, names, weight):
        for name, part in zip(names, weight.chunk(len(names)), strict=True):
            arrays[f"{prefix}_W{name}"], arrays[f"{prefix}_b{name}"] = part.T, torch.zeros(1, len(part))

    def norm(prefix, layer_norm, suffix="_pre"):
        arrays[f"{prefix}_ln_scale{suffix}"] = layer_norm.weight[None]
        arrays[f"{prefix}_ln_bias{suffix}"] = layer_norm.bias[None]

    for side in ("encoder", "decoder"):
        norm(f"{side}_top", getattr(network, f"{side}_norm"), suffix="")
        for number, layer in enumerate(getattr(network, side), 1):
            at = f"{side}_l{number}"
            for kind, block in (("self", layer.self_attention), ("context", layer.source_attention)):
                if block:
                    inputs = [block.query_key_value] if kind == "self" else [block.query, block.key_value]
                    linear(f"{at}_{kind}", "qkvo", torch.cat([each.weight for each in (*inputs, block.output)]))
                    norm(f"{at}_{kind}_Wo", block.norm)
            linear(f"{at}_ffn", "1", layer.feed_forward.inner.weight)
            linear(f"{at}_ffn", "2", layer.feed_forward.output.weight)
            norm(f"{at}_ffn_ffn", layer.feed_forward.norm)
    arrays["Wemb"] = network.target_embedding.weight
    arrays["decoder_ff_logit_out_b"] = torch.zeros(1, shape.target_size)
    arrays["decoder_ff_logit_out_b"][0, EOS] = -100
    options = {
        "type": "transformer",
        "dim-emb": shape.width,
        "dim-vocabs": [shape.target_size] * 2,
        "enc-depth": shape.encoder_layers,
        "dec-depth": shape.decoder_layers,
        "transformer-heads": shape.heads,
        "transformer-dim-ffn": shape.feed_forward,
        "transformer-ffn-activation": "relu",
        "transformer-preprocess": "n",
        "transformer-postprocess": "a",
        "transformer-postprocess-emb": "",
        "transformer-postprocess-top": "n",
        "tied-embeddings-all": True,
    }
    files = {name: array.contiguous().numpy() for name, array in arrays.items()}
    files["special:model.yml"] = np.frombuffer(json.dumps(options).encode() + b"\0", np.int8)
    np.savez(folder / "model.npz", **files)
    names = [{EOS: "</s>", UNK: "<unk>"}.get(token, str(token)) for token in range(shape.target_size)]
    (folder / "vocabulary.yml").write_text("".join(f'"{name}": {token}\n' for token, name in enumerate(names)))


if __name__ == "__main__":
    peer, member, folder = sys.argv[1], *map(Path, sys.argv[2:])
    folder.mkdir(parents=True, exist_ok=True)
    if peer == "marian":
        to_marian(load_member(member, Cpu()).network.requires_grad_(False), folder)
    else:
        from tutti.jobs.systems.serving.weights import convert

        convert(load_member(member, Cpu()), folder)
