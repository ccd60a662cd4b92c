"""Beside `unbabel-comet`, `mbrs` and `sentence-transformers`. Errors are in millionths of a model's own scale."""

import resource
import time
from collections.abc import Callable
from functools import partial
from itertools import chain

import numpy as np

from benchmarks.neural.inputs import MINILM, SYSTEMS, ask_peer, checkpoint, load, paragraphs, samples
from tutti.jobs.arrays import Floats
from tutti.jobs.metrics.neural.metric import NeuralMetric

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
    theirs = ask_peer("comet_score", folder=folder, systems=systems, batches=[1, 4, 16])
    figures = {f"comet_score_batch{batch}_seconds": seconds for batch, seconds in theirs["seconds"].items()}
    figures |= {
        "comet_score_half_slowdown": theirs["half_slowdown"],
        "comet_score_half_error": 1e6 * theirs["half_error"],
    }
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
    folder, [(source, texts)] = checkpoint("reference"), samples(1, 1024)
    texts = texts[:256]
    theirs = ask_peer(peer, folder=folder, source=source, texts=texts, batch=32)
    expected, seconds = _timed(partial(_expected, load(folder), source, texts))
    figures = {f"{peer}_seconds": theirs["seconds"], f"{peer}_ratio": theirs["seconds"] / seconds}
    # comet-mbr leaves each candidate out of its own references, so its scores are not the same.
    return figures | ({"mbrs_error": _error(expected, theirs["scores"])} if peer == "mbrs" else {})


def large() -> dict[str, float]:
    """Run it alone, since the memory is the peak of the whole process."""
    [(source, texts)], figures = samples(1, 1024), {}
    estimating, exact = (load(checkpoint("reference"), approximate=each) for each in (True, False))
    _, figures["large_encoding_seconds"] = _timed(partial(exact.scorer.expect, [source, *texts]))
    estimated, figures["large_approximate_seconds"] = _timed(partial(_expected, estimating, source, texts))
    grid, figures["large_exact_seconds"] = _timed(partial(exact.scorer.grid, source, texts, texts))
    figures["large_gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    rank = (grid.mean(axis=1) > grid.mean(axis=1)[estimated.argmax()]).sum() + 1
    return (
        figures | {"large_candidates": len(texts), "large_approximate_rank": float(rank)} | _sublists(estimating, grid)
    )


def _sublists(estimating: NeuralMetric, grid: Floats, count: int = 200) -> dict[str, float]:
    """How often approximate MBR finds the exact winner of 256 of those candidates, with the scores looked up."""
    estimating.scorer.expect = lambda texts: None
    estimating.scorer.grid = lambda _, rows, columns: grid[np.ix_(list(map(int, rows)), list(map(int, columns)))]
    lists = [np.random.default_rng(seed).permutation(len(grid))[:256] for seed in range(count)]
    same = [
        _expected(estimating, "", list(map(str, rows))).argmax() == grid[np.ix_(rows, rows)].mean(axis=1).argmax()
        for rows in lists
    ]
    return {"comet_approximate_agreement": float(np.mean(same))}


def _scores(measure: NeuralMetric, texts: Samples) -> Floats:
    sources, translations, references = ([each[key] for each in texts] for key in ("src", "mt", "ref"))
    return measure.sentence(measure.statistics(translations, [references], None, sources))


def _expected(measure: NeuralMetric, source: str, texts: list[str]) -> Floats:
    return next(measure.expected([texts], [np.full((len(texts), 1), 1 / len(texts))], [source]))[:, 0]


def _error(ours: Floats, theirs: list[float]) -> float:
    return 1e6 * float(np.abs(ours / 100 - theirs).max())


def _timed[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return function(), time.process_time() - start
