"""A `transformers` encoder that turns texts into vectors without padding.

A batch is one long row of tokens, and attention is computed within each text. So no work is spent on padding, and on a
CPU a text has the same vector in any batch.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from numpy.typing import NDArray
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor, nn

from tutti.jobs.errors import InputError
from tutti.jobs.metrics.neural.memory import Memory
from tutti.jobs.metrics.neural.scorer import Scorer, Segment
from tutti.jobs.models.batching import map_batches
from tutti.jobs.models.devices.choice import default_device

type Vectors = NDArray[np.float32]
type Pooling = Callable[[Sequence[Tensor]], Tensor]
"""From the states [texts, tokens, width] of the embeddings and of each layer, to [texts, width]."""
type Runs = list[tuple[int, int]]
"""A batch, as the count and the length of each run of equally long texts."""

PACKED = ("bert", "roberta", "xlm-roberta", "xlm-roberta-xl")
"""The architectures whose attention `_within_texts` can replace. Any other is given one run at a time."""
LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


def _within_texts(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, runs: Runs, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """From [1, heads, tokens, width] to [1, tokens, heads, width]."""
    queries, keys, values = (
        [run.transpose(1, 2) for run in _by_run(each[0].transpose(0, 1), runs)] for each in (query, key, value)
    )
    attended = map(partial(F.scaled_dot_product_attention, scale=scaling), queries, keys, values)
    return torch.cat([run.transpose(1, 2).flatten(0, 1) for run in attended])[None], None


def _by_run(tokens: Tensor, runs: Runs) -> list[Tensor]:
    """From [tokens, ...] to [texts, length, ...] for each run."""
    parts = tokens.split([count * length for count, length in runs])
    return [part.unflatten(0, run) for part, run in zip(parts, runs, strict=True)]


transformers.AttentionInterface.register("within_texts", _within_texts)


class Encoder:
    def __init__(self, folder: Path, fast: bool, weights: dict[str, Tensor] | None = None) -> None:
        """With `weights`, the folder need only hold the configuration and the tokeniser."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.device = default_device()
        try:
            self.config = transformers.AutoConfig.from_pretrained(folder, **LOCAL)
            self.tokenizer = _tokenizer(folder)
            self.network = self.placed(self._network(folder, weights))
        except (OSError, ValueError, RuntimeError, KeyError, SafetensorError) as error:
            raise InputError(f"This model cannot be loaded: {str(error).splitlines()[0]}", folder) from None
        if fast and self.device.rough_dtype == torch.float32:
            self.network = self.device.freeze(self.network, nn.Identity(), fast=True, half=False)[0]
        elif fast:  # As COMET itself runs. bfloat16 has too few digits for differences of embeddings.
            self.network.half()
        self._first_position = self.config.pad_token_id + 1 if "roberta" in self.config.model_type else 0
        self.positions: int = self.config.max_position_embeddings - self._first_position
        """The most tokens that it can read."""

    def _network(self, folder: Path, weights: dict[str, Tensor] | None) -> nn.Module:
        packed = {"attn_implementation": "within_texts", "add_pooling_layer": False}
        architecture: Any = transformers.MODEL_MAPPING[type(self.config)]
        network, report = architecture.from_pretrained(
            None if weights else folder,
            config=self.config,
            state_dict=weights,
            dtype=torch.float32,
            output_loading_info=True,
            local_files_only=True,
            **(packed if self.config.model_type in PACKED else {}),
        )
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise ValueError(f"it lacks the weights {missing[0]}.")
        assert isinstance(network, nn.Module)
        return network

    def placed[Network: nn.Module](self, network: Network) -> Network:
        return network.to(self.device.place).eval()

    def tokens(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """With the special tokens. Each is cut to `limit` tokens, those among them."""
        self.tokenizer.enable_truncation(limit)
        return [each.ids for each in self.tokenizer.encode_batch_fast(list(texts))]

    def vectors(self, texts: Sequence[list[int]], pooling: Pooling) -> Vectors:
        """[texts, width]"""

        def encode(batch: list[int]) -> Iterable[tuple[int, Vectors]]:
            runs = [[texts[row] for row in rows] for _, rows in groupby(batch, lambda row: len(texts[row]))]
            pooled = [pooling([layer.float() for layer in layers]) for layers in self._states(runs)]
            return zip(batch, torch.cat(pooled).cpu().numpy(), strict=True)

        parts = map_batches(encode, list(map(len, texts)), self.device.pass_tokens // 2, self.device, half=False)
        found = dict(chain.from_iterable(parts))
        return np.array([found[row] for row in range(len(texts))])

    def _states(self, runs: list[list[list[int]]]) -> Iterable[Sequence[Tensor]]:
        upload = self.device.upload
        if self.config.model_type not in PACKED:
            return [self.network(upload(np.array(run)), output_hidden_states=True).hidden_states for run in runs]
        texts, shapes = list(chain.from_iterable(runs)), [(len(run), len(run[0])) for run in runs]
        positions = np.concatenate([np.arange(len(text)) for text in texts]) + self._first_position
        output = self.network(
            upload(np.concatenate(texts))[None],
            position_ids=upload(positions)[None],
            runs=shapes,
            output_hidden_states=True,
        )
        return zip(*(_by_run(layer[0], shapes) for layer in output.hidden_states), strict=True)


def _tokenizer(folder: Path) -> Tokenizer:
    """`tokenizer.json` is what the model was trained with. `transformers` rebuilds it, slowly and not quite alike."""
    file = folder / "tokenizer.json"
    if file.exists():
        tokenizer = Tokenizer.from_file(str(file))
    else:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL).backend_tokenizer
    tokenizer.no_padding()
    return tokenizer


class EmbeddingScorer(Scorer):
    """A model that encodes each text by itself, and so only once."""

    def __init__(self, encoder: Encoder, limit: int, pooling: Pooling) -> None:
        self.encoder, self.limit, self._pooling = encoder, limit, pooling
        self._memory = Memory[str](1 << 15)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return self._memory.get(
            texts, lambda new: self.encoder.vectors(self.encoder.tokens(new, self.limit), self._pooling)
        )

    def read(self, embeddings: Path | None) -> None:
        self._memory.read(embeddings)

    def expect(self, texts: Iterable[str]) -> None:
        self.embed(list(texts))

    def texts(self, segment: Segment) -> Sequence[str]:
        """Those that the model reads."""
        return [text for text in segment if text is not None]

    def embed_segments(self, segments: Sequence[Segment]) -> Vectors:
        """[segments, texts of a segment, width]"""
        vectors = self.embed([text for segment in segments for text in self.texts(segment)])
        return vectors.reshape(len(segments), -1, vectors.shape[1])

    def count_cut(self, segments: Sequence[Segment]) -> int:
        texts = list({text for segment in segments for text in self.texts(segment)})
        lengths = map(len, self.encoder.tokens(texts, self.limit + 1))
        cut = {text for text, length in zip(texts, lengths, strict=True) if length > self.limit}
        return sum(not cut.isdisjoint(self.texts(segment)) for segment in segments)
