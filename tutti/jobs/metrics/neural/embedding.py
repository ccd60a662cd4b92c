"""The cosine between sentence embeddings, from a model in the layout of sentence-transformers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch.nn.functional as F
from tokenizers import normalizers
from torch import Tensor, nn

from tutti.jobs.arrays import Floats
from tutti.jobs.files import read_json
from tutti.jobs.metrics.neural.encoder import EmbeddingScorer, Encoder
from tutti.jobs.metrics.neural.recognition import MODULES, pooling_mode
from tutti.jobs.metrics.neural.scorer import Segment
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.neural.weights import activation, linear, read_weights

POOLINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "cls": lambda states: states[:, 0],
    "mean": lambda states: states.mean(1),
    "max": lambda states: states.amax(1),
    "lasttoken": lambda states: states[:, -1],
}


class Cosine(EmbeddingScorer):
    """To the reference, or without one to the source."""

    def __init__(self, model: NeuralModel) -> None:
        assert model.folder
        folder = model.folder
        encoder, (_, pooling, *others) = Encoder(folder, model.fast), read_json(folder / MODULES)
        own, tokenizer = map(_settings, (folder / "sentence_bert_config.json", folder / "tokenizer_config.json"))
        if own.get("do_lower_case"):
            earlier = filter(None, [encoder.tokenizer.normalizer])
            encoder.tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *earlier])
        limit = own.get("max_seq_length") or tokenizer.get("model_max_length", encoder.positions)
        pool = POOLINGS[pooling_mode(read_json(folder / pooling["path"] / "config.json"))]
        layers = (_dense(folder / one["path"]) if one["type"].endswith("Dense") else _Normalize() for one in others)
        top = encoder.placed(nn.Sequential(*layers, _Normalize()))
        super().__init__(encoder, int(min(limit, encoder.positions)), lambda states: top(pool(states[-1])))

    def texts(self, segment: Segment) -> Sequence[str]:
        return segment.translation, segment.source if segment.reference is None else segment.reference

    def scores(self, segments: Sequence[Segment]) -> Floats:
        return np.asarray(self.embed_segments(segments).prod(axis=1, dtype=np.float64).sum(axis=1))

    def grid(self, source: str, translations: Sequence[str], references: Sequence[str]) -> Floats:
        return self.embed(translations).astype(np.float64) @ self.embed(references).T


class _Normalize(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors)


def _settings(path: Path) -> Any:
    return read_json(path) if path.exists() else {}


def _dense(folder: Path) -> nn.Module:
    safe = folder / "model.safetensors"
    weights = read_weights(safe if safe.exists() else folder / "pytorch_model.bin")
    name = read_json(folder / "config.json").get("activation_function", "tanh")
    return nn.Sequential(linear(weights["linear.weight"], weights.get("linear.bias")), activation(name, folder))
