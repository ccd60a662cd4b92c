"""Beside `unbabel-comet`, `mbrs` and `sentence-transformers`. Errors are in millionths of a model's own scale."""

import resource
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.neural.inputs import MINILM, SYSTEMS, ask_peer, checkpoint, load, paragraphs, samples
from tutti.jobs.arrays import Floats
from tutti.jobs.metrics.neural.metric import NeuralMetric
from tutti.jobs.metrics.neural.specs import NeuralModel

Samples = list[dict[str, str]]


def equal() -> dict[str, float]:
    """On other paragraphs than set the heads' scale, with one that is empty and one that must be cut."""
    texts = paragraphs("Occiglot", slice(7, None, 90))
    texts += [texts[0] | {"mt": ""}, texts[0] | {"mt": " ".join(each["mt"] for each in texts)}]
    models = {kind: checkpoint(kind) for kind in ("reference", "referenceless", "joint")}
    theirs = ask_peer("every_kind", folders=list(models.values()), embedding=MINILM, samples=texts)
    return {
        f"{kind}_error": _error(_scores(load(model), texts), wanted)
        for (kind, model), wanted in zip((models | {"embedding": MINILM}).items(), theirs, strict=True)
    }


def score() -> dict[str, float]:
    folder, systems = checkpoint("reference"), [paragraphs(system, slice(3, None, 125)) for system in SYSTEMS]
    theirs = ask_peer("comet_score", folder=folder, systems=systems, batches=[1, 4])
    figures = {f"comet_score_batch{batch}_seconds": seconds for batch, seconds in theirs["seconds"].items()}
    for name, fast in (("score", False), ("score_fast", True)):
        scores, seconds = _timed(partial(_scores, load(folder, fast), list(chain(*systems))))
        figures[f"{name}_ratio"] = min(theirs["seconds"].values()) / seconds
        figures[f"{name}_error"] = _error(scores, list(chain(*theirs["scores"])))
    return figures


def mbrs() -> dict[str, float]:
    return _mbr("mbrs")


def comet_mbr() -> dict[str, float]:
    return _mbr("comet_mbr")


def _mbr(peer: str) -> dict[str, float]:
    folder, (source, texts) = checkpoint("reference"), samples(256)
    theirs = ask_peer(peer, folder=folder, source=source, texts=texts, batch=32)
    grid, seconds = _timed(partial(load(folder).scorer.grid, source, texts, texts))
    figures = {f"{peer}_seconds": theirs["seconds"], f"{peer}_ratio": theirs["seconds"] / seconds}
    if peer != "mbrs":  # comet-mbr leaves each candidate out of its own references, so its scores are others.
        return figures
    return figures | {
        "mbrs_error": _error(100 * grid.mean(axis=1), theirs["scores"]),
        "comet_agreement": _agreement(grid, 192),
    }


def large_comet() -> dict[str, float]:
    return _large("comet", checkpoint("reference"))


def large_cosine() -> dict[str, float]:
    return _large("cosine", MINILM)


def _large(name: str, model: str) -> dict[str, float]:
    """Run it alone, since the memory is the peak of the whole process."""
    (source, texts), measure, figures = samples(1024), load(model, approximate=True), {}
    _, figures["encoding_seconds"] = _timed(partial(measure.scorer.expect, [source, *texts]))
    _, figures["approximate_seconds"] = _timed(partial(_expected, measure, source, texts))
    grid, figures["exact_seconds"] = _timed(partial(measure.scorer.grid, source, texts, texts))
    figures["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    figures |= {f"agreement_{size}": _agreement(grid, size) for size in (256, 768)}
    return {f"large_{name}_{key}": value for key, value in figures.items()}


def _agreement(grid: Floats, size: int, count: int = 200) -> float:
    """How often approximate MBR picks the exact winner among `size` random candidates, with their scores looked up."""
    measure = NeuralMetric(NeuralModel(kind="comet", reference="needed"), approximate=True)
    measure.scorer = SimpleNamespace(
        expect=lambda texts: None,
        grid=lambda _, rows, columns: grid[np.ix_(*(np.array(each, int) for each in (rows, columns)))],
    )
    lists = [np.random.default_rng(seed).permutation(len(grid))[:size] for seed in range(count)]
    picks = [_expected(measure, "", list(map(str, rows))).argmax() for rows in lists]
    return float(
        np.mean(
            [pick == grid[np.ix_(rows, rows)].mean(axis=1).argmax() for pick, rows in zip(picks, lists, strict=True)]
        )
    )


def _scores(measure: NeuralMetric, texts: Samples) -> Floats:
    sources, translations, references = ([each[key] for each in texts] for key in ("src", "mt", "ref"))
    return measure.sentence(measure.statistics(translations, [references], None, sources))


def _expected(measure: NeuralMetric, source: str, texts: list[str]) -> Floats:
    return next(measure.expected([texts], [np.full((len(texts), 1), 1 / len(texts))], [source]))[:, 0]


def _error(ours: Floats, theirs: list[float]) -> float:
    return 1e6 * float(np.abs(ours / 100 - theirs).max())


def _timed(function: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return function(), time.process_time() - start
