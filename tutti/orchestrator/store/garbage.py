"""What no recorded run refers to, and its removal."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

from filelock import Timeout

from tutti.jobs.errors import InputError, suggestion
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store


def size(paths: Iterable[Path]) -> int:
    files = (file for path in paths for file in (path, *path.rglob("*")))
    return sum(file.stat().st_size for file in files if file.is_file())


def find(store: Store, current: RunRecord | None, forget: Collection[str]) -> list[Path]:
    """All that neither `current` nor a recorded run refers to, when the runs in `forget` are left out of account."""
    recorded = {record.id: record for record in records.load_all(store)}
    for run in forget:
        if run not in recorded:
            raise InputError(f"There is no such run. {suggestion(run, recorded)}", f"--forget {run}")
        if records.is_live(store, run):
            raise InputError("This run is going on. Let it end, or cancel it.", f"--forget {run}")
    kept = [record for run, record in recorded.items() if run not in forget] + ([current] if current else [])
    keys = {"tracking", *(key for record in kept for key in (*record.steps, *record.studies))}
    found = [records.path_of(store, run) for run in forget]
    for folder in ("steps", "work", "logs", "studies"):
        found += [path for path in sorted(store.root.glob(f"{folder}/*")) if path.name.split(".")[0] not in keys]
    uploads = store.root.glob("uploads/*")
    # A submitted run has no record while it checks its data.
    unused = [path for path in uploads if not any(record.file.is_relative_to(path) for record in kept)]
    return found + [path for path in unused if not records.is_live(store, path.name)]


def delete(store: Store, shown: Collection[Path], current: RunRecord | None, forget: Collection[str]) -> int:
    """Delete what the user agreed to, less what a run has taken up since. Returns the bytes freed."""
    trash = store.work(f".{uuid4().hex}")
    trash.mkdir()
    agreed = set(shown)
    with store.lease("records"):
        for index, path in enumerate(path for path in find(store, current, forget) if path in agreed):
            with suppress(Timeout, FileNotFoundError), store.lease(path.name).acquire(blocking=False):
                path.rename(trash / str(index))
    freed = size([trash])
    rmtree(trash)
    return freed
