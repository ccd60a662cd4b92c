"""COMET (Rei et al. 2020) and CometKiwi (Rei et al. 2022), from the checkpoints of `unbabel-comet`.

An encoder's layers are mixed and pooled into a vector, and a feed-forward head turns vectors into a score.
"""

import math
from collections.abc import Callable, Sequence
from itertools import batched, chain, combinations_with_replacement, product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tutti.jobs.arrays import Floats
from tutti.jobs.errors import InputError
from tutti.jobs.metrics.neural.encoder import EmbeddingScorer, Encoder, Vectors
from tutti.jobs.metrics.neural.recognition import CHECKPOINT, HPARAMS, read_hparams
from tutti.jobs.metrics.neural.scorer import Scorer, Segment
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.neural.weights import activation, linear, read_weights
from tutti.jobs.models.batching import map_batches


class Checkpoint:
    def __init__(self, model: NeuralModel) -> None:
        assert model.folder
        assert model.encoder
        self.path = model.folder / CHECKPOINT
        saved, described = read_weights(self.path), read_hparams(model.folder / HPARAMS)
        if not (isinstance(saved, dict) and "estimator.ff.0.weight" in saved.get("state_dict", ())):
            raise InputError("This is not a checkpoint of COMET.", self.path)
        self.weights: dict[str, Tensor] = saved["state_dict"]
        self.settings: dict[str, Any] = dict(saved.get("hyper_parameters", {}))
        self.is_joint = model.kind == "joint"
        if described.get("layer_transformation") == "sparsemax_patch":  # A bug had these trained with softmax.
            self.settings["layer_transformation"] = "softmax"
        self.encoder = Encoder(model.encoder, model.fast, self._under("encoder.model."))
        self.limit = self.encoder.positions - 2
        """Of one text, in tokens."""

    def head(self) -> tuple[Tensor, Tensor, nn.Sequential]:
        """The first layer's weight and bias, and all that follows it."""
        weights, hidden = self._under("estimator.ff."), self.settings.get("activations", "Tanh")
        _, *places = sorted({int(name.partition(".")[0]) for name in weights})
        rest = chain.from_iterable(
            (activation(hidden, self.path), linear(weights[f"{place}.weight"], weights[f"{place}.bias"]))
            for place in places
        )
        last = activation(self.settings.get("final_activation"), self.path)
        return weights["0.weight"], weights["0.bias"], nn.Sequential(*rest, last)

    def pooling(self) -> Callable[[Sequence[Tensor]], Tensor]:
        layer = self.settings.get("sent_layer" if self.is_joint else "layer", "mix")
        pool = "cls" if self.is_joint else self.settings.get("pool", "avg")
        shares = self._layer_shares() if layer == "mix" else {int(layer): 1.0}
        normalises = layer == "mix" and self.settings.get("layer_norm", True)

        def pooled(layers: Sequence[Tensor]) -> Tensor:
            if pool == "default":
                return layers[-1][:, 0]
            mixed = torch.zeros_like(layers[0])
            for index, share in shares.items():
                states = layers[index]
                mixed.add_(F.layer_norm(states, states.shape[1:], eps=1e-12) if normalises else states, alpha=share)
            return mixed[:, 0] if pool == "cls" else mixed.amax(1) if pool == "max" else mixed.mean(1)

        return pooled

    def _layer_shares(self) -> dict[int, float]:
        weights = self._under("layerwise_attention.scalar_parameters.")
        logits = torch.cat([weights[str(index)] for index in range(len(weights))]).double()
        if self.settings.get("layer_transformation", "sparsemax" if self.is_joint else "softmax") == "sparsemax":
            sums = logits.sort(descending=True).values.cumsum(0)
            shares = (logits - ((sums - 1) / torch.arange(1, len(sums) + 1)).max()).clamp(min=0)
        else:
            shares = logits.softmax(0)
        gamma = self.weights["layerwise_attention.gamma"].item()
        return {index: gamma * share for index, share in enumerate(shares.tolist()) if share}

    def _under(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): each for name, each in self.weights.items() if name.startswith(prefix)}


def _compared(first: Tensor, second: Tensor) -> Tensor:
    return torch.cat([first * second, (first - second).abs()], dim=-1)


def _each_row(function: Callable[[Tensor], Tensor], rows: Vectors, encoder: Encoder) -> Vectors:
    device = encoder.device

    def run(batch: list[int]) -> Vectors:
        return function(device.upload(rows[batch])).cpu().numpy()

    return np.concatenate(map_batches(run, [1] * len(rows), device.pass_tokens // 8, device, half=False))


class Comet(EmbeddingScorer):
    """The head's first layer is split by what its inputs depend on, so that MBR repeats little of it for each pair."""

    def __init__(self, model: NeuralModel) -> None:
        checkpoint = Checkpoint(model)
        super().__init__(checkpoint.encoder, checkpoint.limit, checkpoint.pooling())
        weight, bias, rest = checkpoint.head()
        # The inputs are the translation, the reference or else the source, and then the comparisons with each.
        widths = np.multiply(
            [1, 1, 2, 2] if model.reference == "needed" else [1, 1, 2], self.encoder.config.hidden_size
        )
        translation, other, compared, *with_source = weight.split(widths.tolist(), dim=1)
        own = linear(torch.cat([translation, *with_source], dim=1), bias)
        self.head = self.encoder.placed(
            nn.ModuleDict({"own": own, "other": linear(other), "pair": linear(compared), "rest": rest})
        )

    def scores(self, segments: Sequence[Segment]) -> Floats:
        def score(vectors: Tensor) -> Tensor:
            source, translation, *reference = vectors.unbind(1)
            other = reference[0] if reference else source
            own = self._own(translation, source) if reference else self.head["own"](translation)
            hidden = own + self.head["other"](other) + self.head["pair"](_compared(translation, other))
            return torch.squeeze(self.head["rest"](hidden), 1)

        return _each_row(score, self.embed_segments(segments), self.encoder).astype(np.float64)

    def _own(self, translations: Tensor, sources: Tensor) -> Tensor:
        own: Tensor = self.head["own"](torch.cat([translations, _compared(translations, sources)], dim=1))
        return own

    def grid(self, source: str, translations: Sequence[str], references: Sequence[str]) -> Floats:
        """In tiles. Where both are the same texts, a tile's comparisons serve its mirror image too."""
        device, is_square = self.encoder.device, translations == references
        scores, side = np.empty((len(translations), len(references))), math.isqrt(device.pass_tokens // 8)
        with device.inference(half=False):
            ours, theirs, given = (device.upload(self.embed(each)) for each in (translations, references, [source]))
            own, other = self._own(ours, given), self.head["other"](theirs)
        rows, columns = ([slice(start, start + side) for start in range(0, size, side)] for size in scores.shape)
        tiles = list(combinations_with_replacement(rows, 2) if is_square else product(rows, columns))

        def fill(batch: list[int]) -> None:
            for down, across in (tiles[index] for index in batch):
                pairs = self.head["pair"](_compared(ours[down, None], theirs[None, across]))
                sides = [(down, across, pairs), (across, down, pairs.transpose(0, 1))]
                for first, second, shared in sides[: 1 + (is_square and down != across)]:
                    hidden = (own[first, None] + other[None, second]).add_(shared)
                    scores[first, second] = self.head["rest"](hidden)[..., 0].cpu().numpy()

        map_batches(fill, [1] * len(tiles), len(tiles), device, half=False)
        return scores


class JointComet(Scorer):
    """With both a source and a reference, its score is the mean over reading each of them and reading both."""

    def __init__(self, model: NeuralModel) -> None:
        checkpoint = Checkpoint(model)
        self.encoder, self.limit, self.pooling = checkpoint.encoder, checkpoint.limit, checkpoint.pooling()
        self.reads_source = model.reference != "needed"
        weight, bias, rest = checkpoint.head()
        self.head = self.encoder.placed(nn.Sequential(linear(weight, bias), rest))

    def scores(self, segments: Sequence[Segment]) -> Floats:
        inputs = [ids[: self.encoder.positions] for ids in chain.from_iterable(self._inputs(segments, self.limit))]
        scores = _each_row(self.head, self.encoder.vectors(inputs, self.pooling), self.encoder)
        return np.asarray(scores.reshape(len(segments), -1).mean(axis=1, dtype=np.float64))

    def count_cut(self, segments: Sequence[Segment]) -> int:
        return sum(len(inputs[-1]) > self.encoder.positions for inputs in self._inputs(segments, self.limit + 1))

    def _inputs(self, segments: Sequence[Segment], limit: int) -> list[list[list[int]]]:
        """For each segment, what the encoder reads: `<s> translation </s></s> source </s>` and so on."""
        texts = [
            [one.translation, *[one.source] * self.reads_source, *([] if one.reference is None else [one.reference])]
            for one in segments
        ]
        inputs = []
        for translation, *others in batched(
            self.encoder.tokens(list(chain.from_iterable(texts)), limit), len(texts[0])
        ):
            tails = [[ids[-1], *ids[1:]] for ids in others]
            inputs.append(
                [translation + tail for tail in (tails if len(tails) == 1 else [*tails, tails[0] + tails[1]])]
            )
        return inputs
