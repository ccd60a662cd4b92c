"""Mixed fine-tuning (Chu et al. 2017): a new domain's corpus, with a sample of what the model was trained on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.files import write_json
from tutti.jobs.work import SUMMARY, Work

EPOCHS = 20
"""The sample is large enough for so many epochs to see mostly different sentences."""


def replay(work: Work, *, tokens: Path, earlier: Path, ratio: float) -> None:
    """Writes what `Tokens.load` reads. An epoch has `ratio` sentences of `earlier` for each of `tokens`."""
    new, old = Tokens.load(tokens), Tokens.load(earlier)
    wanted = ratio * float(new.weights.sum())
    rows = np.random.default_rng(0).choice(len(old), min(len(old), int(EPOCHS * wanted) + 1), replace=False)
    rows.sort()
    weights = old.weights[rows] * np.float32(min(1.0, wanted / float(old.weights[rows].sum())))
    mixed = replace(
        new,
        source=Sentences.concatenate([new.source, old.source.take(rows)]) if new.source and old.source else None,
        target=Sentences.concatenate([new.target, old.target.take(rows)]),
        weights=np.concatenate([new.weights, weights]),
    )
    mixed.save(work.folder)
    write_json(work.folder / SUMMARY, {"lines": len(new), "replayed": round(float(weights.sum()))})
