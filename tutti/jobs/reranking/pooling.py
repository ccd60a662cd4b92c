"""One list of distinct candidates from several systems and searches."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tutti.jobs.arrays import Indices
from tutti.jobs.nbest import NBEST, NBest
from tutti.jobs.work import Work


def pooled(systems: Sequence[Sequence[NBest]]) -> NBest:
    """Pool each system's searches, whose scores are alike, and then the systems, whose scores are not.

    The first system's columns keep their names, and the i-th's become `si.COLUMN`. They are missing (NaN) for the
    candidates that it did not propose. `votes` counts the systems that did.
    """
    merged = [_merged(searches) for searches in systems]
    if len(merged) == 1:
        return merged[0]
    merged = [lists.joined() for lists in merged]  # Systems split long lines in different places.
    union, places = _union(merged)
    columns = {}
    for index, (lists, rows) in enumerate(zip(merged, places, strict=True)):
        prefix = f"s{index}." if index else ""
        for name, values in (lists.features | {"proposed": np.ones(len(rows))}).items():
            columns[prefix + name] = np.full(len(union.texts), 0.0 if name == "proposed" else np.nan)
            columns[prefix + name][rows[::-1]] = values[::-1]  # Of a text that a list repeats, the first counts.
    votes = np.bincount(np.concatenate([np.unique(rows) for rows in places]), minlength=len(union.texts))
    return union.with_features(columns | {"votes": votes.astype(float)})


def _merged(searches: Sequence[NBest]) -> NBest:
    if len(searches) == 1:
        return searches[0]
    union, places = _union(searches)
    first = np.unique(np.concatenate(places), return_index=True)[1]
    return union.with_features(
        {name: np.concatenate([lists.features[name] for lists in searches])[first] for name in searches[0].features}
    )


def _union(parts: Sequence[NBest]) -> tuple[NBest, list[Indices]]:
    """The distinct texts, and the row that each part's candidates have among them.

    All first candidates come first, then all second ones, so that a place in the list still tells a rank.
    """
    grouped = [part.lists() for part in parts]
    lists: list[list[str]] = []
    places: list[list[int]] = [[] for _ in parts]
    count = 0
    for proposals in zip(*grouped, strict=True):
        ranked = sorted((pair for texts in proposals for pair in enumerate(texts)), key=lambda pair: pair[0])
        lists.append(list(dict.fromkeys(text for _, text in ranked)))
        rows = {text: row for row, text in enumerate(lists[-1], count)}
        for own, texts in zip(places, proposals, strict=True):
            own.extend(rows[text] for text in texts)
        count += len(rows)
    union = replace(NBest.of(lists, parts[0].sources), joints=parts[0].joints)
    return union, [np.array(rows, np.int64) for rows in places]


def pool(work: Work, *, systems: tuple[tuple[Path, ...], ...], whole_lines: bool = False) -> None:
    """Writes `nbest.parquet`. With `whole_lines`, a long line's parts are joined, as a file of scores knows them."""
    lists = pooled([[NBest.load(path) for path in searches] for searches in systems])
    (lists.joined() if whole_lines else lists).save(work.folder / NBEST)
