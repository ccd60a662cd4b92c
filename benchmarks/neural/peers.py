"""Runs in the peers' environment, which holds nothing of Tutti: `python peers.py FUNCTION < arguments.json`.

COMET's commands ask for half precision and `comet-mbr` for a GPU. Here their functions run in float32, which on a CPU
is faster. Times leave out loading the model.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

ENCODER = "FacebookAI/xlm-roberta-base"


def build(kind: str, folder: str, samples: list[dict[str, str]]) -> None:
    """A checkpoint in the shape of a published one, with a random head whose scores spread as real ones do."""
    import pytorch_lightning
    import yaml
    from comet.models import ReferencelessRegression, RegressionMetric, UnifiedMetric

    torch.manual_seed(1)
    make, options = {
        "reference": (RegressionMetric, {"layer_transformation": "sparsemax", "layer_norm": False}),
        "referenceless": (ReferencelessRegression, {}),
        "joint": (UnifiedMetric, {"input_segments": ["mt", "src"], "layer_norm": False}),
    }[kind]
    model = make(pretrained_model=ENCODER, **options)
    for weight in model.layerwise_attention.scalar_parameters:
        weight.data.normal_(std=0.02)
    scores, last = torch.tensor(_predict(model, samples, 1)), model.estimator.ff[-1]
    last.weight.data *= 0.1 / scores.std()
    last.bias.data = (last.bias.data - scores.mean()) * 0.1 / scores.std() + 0.8
    Path(folder, "checkpoints").mkdir(parents=True, exist_ok=True)
    saved = {"state_dict": model.state_dict(), "hyper_parameters": dict(model.hparams)}
    torch.save(saved | {"pytorch-lightning_version": pytorch_lightning.__version__}, f"{folder}/checkpoints/model.ckpt")
    Path(folder, "hparams.yaml").write_text(yaml.safe_dump(dict(model.hparams)))


def comet_score(folder: str, systems: list[list[dict[str, str]]], batches: list[int]) -> dict[str, Any]:
    """One system after the other, with the cache of embeddings, as the command goes."""
    model, seconds = _load(folder), {}
    _predict(model, [{"src": "Yes", "mt": "Ja", "ref": "Nein"}], 1)
    model.set_embedding_cache()
    for batch in batches:
        model.retrieve_sentence_embedding.cache_clear()
        start = time.process_time()
        scores = [_predict(model, samples, batch) for samples in systems]
        seconds[batch] = time.process_time() - start
    return {"scores": scores, "seconds": seconds}


def comet_mbr(folder: str, source: str, texts: list[str], batch: int) -> dict[str, Any]:
    from comet.cli.mbr import build_embeddings, mbr_decoding

    model, start = _load(folder), time.process_time()
    sources, candidates = build_embeddings([source], texts, model, batch)
    scores = mbr_decoding(sources, candidates[None], model)[0].tolist()
    return {"scores": scores, "seconds": time.process_time() - start}


def mbrs(folder: str, source: str, texts: list[str], batch: int) -> dict[str, Any]:
    from mbrs.metrics import comet

    with patch.object(comet, "download_model", lambda _: f"{folder}/checkpoints/model.ckpt"):
        metric = comet.MetricCOMET(comet.MetricCOMET.Config(batch_size=batch, cpu=True))
    start = time.process_time()
    scores = metric.expected_scores(texts, texts, source).tolist()
    return {"scores": scores, "seconds": time.process_time() - start}


def every_kind(folders: list[str], embedding: str, samples: list[dict[str, str]]) -> list[list[float]]:
    from sentence_transformers import SentenceTransformer

    embed = SentenceTransformer(embedding, device="cpu").encode
    sides = (embed([each[side] for each in samples], convert_to_tensor=True) for side in ("mt", "ref"))
    return [*(_predict(_load(folder), samples, 1) for folder in folders), torch.cosine_similarity(*sides).tolist()]


def _load(folder: str) -> Any:
    from comet import load_from_checkpoint

    return load_from_checkpoint(f"{folder}/checkpoints/model.ckpt").eval()


def _predict(model: Any, samples: list[dict[str, str]], batch: int) -> list[float]:
    return list(model.predict(samples, batch_size=batch, gpus=0, progress_bar=False).scores)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.load(sys.stdin))))
