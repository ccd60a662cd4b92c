"""Tells when a set will differ from the one that the last run scored, since their scores cannot be compared."""

from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from tutti.jobs.settings import map_paths, paths_in
from tutti.jobs.work import Work
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.store import records

PREVIEW_BYTES = 100_000_000
"""A holdout of a larger corpus is not drawn in advance."""


def changed_sets(plan: Plan) -> Iterator[str]:
    store = plan.store
    earlier = [record for record in records.load_all(store) if record.experiment == plan.file.name]
    with TemporaryDirectory() as scratch:
        for name, found in plan.planner.data.sets.items():
            old = next((record.sets[name] for record in reversed(earlier) if name in record.sets), None)
            if not old or store.root / old.source == found.source or not (store.root / old.source).exists():
                continue
            consequence = "Its scores cannot be compared with earlier ones."
            if not (folder := _preview(plan, found.folder, Path(scratch))):
                yield f"The set '{name}' is drawn from data that has changed. If it differs too: {consequence}"
                continue
            before = _rows([store.root / path for path in (old.source, *old.references)])
            after = _rows([folder / path.name for path in (found.source, *found.references)])
            new, gone = len(set(after) - set(before)), len(set(before) - set(after))
            if new or gone:
                counts = f"{new:,} of its {len(after):,} lines are new, and {gone:,} are gone"
                yield f"The set '{name}' has changed: {counts}. {consequence}"


def _rows(files: list[Path]) -> list[tuple[bytes, ...]]:
    return list(zip(*(file.read_bytes().splitlines() for file in files), strict=False))


def _preview(plan: Plan, folder: Path, scratch: Path) -> Path | None:
    """The set's folder, with whatever the store lacks made in `scratch`."""
    store = plan.store
    missing = [step for step in plan.planner.graph.closure([folder]) if not store.manifest(step.key)]
    keys = {step.key for step in missing}
    outside = {path for step in missing for path in paths_in(step.arguments) if not store.key_of(path)}
    if sum(path.stat().st_size for path in outside) > PREVIEW_BYTES:
        return None

    def moved(path: Path) -> Path:
        return scratch / path.relative_to(store.steps) if store.key_of(path) in keys else path

    for step in missing:
        if not (scratch / step.key).exists():
            resolve_name(step.job.function)(Work(scratch / step.key), **map_paths(step.arguments, moved))
    return moved(folder)
