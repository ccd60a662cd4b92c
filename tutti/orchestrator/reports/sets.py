"""The sets that a report scores: what tells two of them apart, and which of their lines a system has met before."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from tutti.jobs.data.words import Fingerprints, fingerprints
from tutti.jobs.files import checksum, read_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import SCORING
from tutti.orchestrator.reports.steps import Steps
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import key_for

DEV, TUNE = "dev", "tune"
TRAINING = "the training data"
"""The settings under which the same text gets other scores."""


@dataclass(frozen=True)
class ReportedSet:
    name: str
    role: Literal["dev", "tune", "test"]
    languages: tuple[str, str]
    source: Path
    references: list[Path]
    digest: str = ""
    """Scores can be compared only where this is the same. Empty until the set has been read."""
    lines: int = 0
    overlaps: dict[str, int] = field(default_factory=dict)
    """How many of its lines are also in the training data, in dev and in tune. Those with none are left out."""
    whole: str | None = None
    """For the unseen lines of a set, which are scored as a set of their own: that set's name."""
    rows: tuple[int, ...] | None = None
    """And their places in its files."""


def unseen_name(name: str) -> str:
    return f"{name}, unseen"


class SetReader:
    """Reads each file once, however often a live run is reported."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._read = cache(_read)

    def sets(self, record: RunRecord) -> dict[str, ReportedSet]:
        """A set that is seen in part is followed by its unseen lines."""
        root, sets, sources = self._steps.store.root, {}, {}
        for name, found in record.sets.items():
            files = [root / path for path in (found.source, *found.references)]
            is_tuning = name == TUNE or found.is_dev  # Choices are made on it, but it does not rank the systems.
            role: Literal["dev", "tune", "test"] = "dev" if name == DEV else "tune" if is_tuning else "test"
            sets[name] = ReportedSet(name, role, record.languages, files[0], files[1:])
            if manifest := self._steps.manifest(found.source.parent.name):
                checksums, sources[name] = self._read(tuple(files), manifest["finished"])
                digest = key_for(json.dumps([checksums, [record.metric.get(key) for key in SCORING]]))
                sets[name] = replace(sets[name], digest=digest, lines=len(sources[name]))
        choosing = [name for name, found in sets.items() if found.role != "test"]
        parts = (
            self._with_unseen(whole, record.sets[name].unseen, sources, choosing) if name in sources else [whole]
            for name, whole in sets.items()
        )
        return {one.name: one for part in parts for one in part}

    def _with_unseen(
        self, whole: ReportedSet, step: str | None, sources: dict[str, Fingerprints], choosing: list[str]
    ) -> list[ReportedSet]:
        """`choosing` names the sets on which systems are tuned or chosen."""
        seen = {}
        if step and self._steps.is_done(step):
            seen[TRAINING] = np.ones(whole.lines, bool)
            seen[TRAINING][read_json(self._steps.store.folder(step) / "unseen.json")] = False
        for other in {"test": choosing, "dev": (TUNE,), "tune": ()}[whole.role]:
            if other in sources:
                seen[other] = np.isin(sources[whole.name], sources[other])
        seen = {name: lines for name, lines in seen.items() if lines.any()}
        whole = replace(whole, overlaps={name: int(lines.sum()) for name, lines in seen.items()})
        rows = tuple(np.flatnonzero(~np.any(list(seen.values()), axis=0)).tolist()) if seen else ()
        if not (rows and whole.references):
            return [whole]
        name, digest = unseen_name(whole.name), key_for(f"{whole.digest} {rows}")
        return [
            whole,
            replace(whole, name=name, digest=digest, lines=len(rows), overlaps={}, whole=whole.name, rows=rows),
        ]


def _read(files: tuple[Path, ...], _finished: float) -> tuple[list[str], Fingerprints]:
    return list(map(checksum, files)), fingerprints(read_lines(files[0]))
