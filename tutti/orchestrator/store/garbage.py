"""What no recorded run needs, and its removal. Only names of the forms that Tutti makes are ever considered."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

from filelock import Timeout

from tutti.jobs.errors import InputError, is_disk_full, suggestion
from tutti.jobs.work import CHECKPOINTS, MANIFEST
from tutti.orchestrator.store import records
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store

KEY = "[0-9a-f]{20}"
OWN_NAMES = {
    "steps": KEY,
    "work": rf"{KEY}|\.[0-9a-f]{{32}}",
    "logs": rf"{KEY}\.log",
    "studies": rf"{KEY}([.-].*)?",
}
READS_CHECKPOINTS = ("average", "checkpoint")


def size(paths: Iterable[Path]) -> int:
    """What deleting them frees. Members share a pretrained model's files, which go only with their last link."""
    files = (file for path in paths for file in (path, *path.rglob("*")))
    links = Counter(map(os.stat, filter(Path.is_file, files)))
    return sum(status.st_size for status, count in links.items() if count >= status.st_nlink)


@dataclass(frozen=True)
class Garbage:
    store: Store
    current: RunRecord | None = None
    """The experiments file as it stands."""
    forget: Collection[str] = ()
    """Recorded runs that are left out of account, and deleted."""
    checkpoints: bool = False

    def kept(self) -> list[RunRecord]:
        recorded = {record.id: record for record in records.load_all(self.store)}
        for run in self.forget:
            if run not in recorded:
                raise InputError(f"There is no such run. {suggestion(run, recorded)}", f"--forget {run}")
            if records.is_live(self.store, run):
                raise InputError("This run is going on. Let it end, or cancel it.", f"--forget {run}")
        kept = [record for run, record in recorded.items() if run not in self.forget]
        return kept + ([self.current] if self.current else [])

    def find(self) -> list[Path]:
        kept = self.kept()
        keys = {key for record in kept for key in (*record.steps, *record.studies)}
        found = [path for folder, form in OWN_NAMES.items() for path in self._own(folder, form)]
        found = [path for path in found if path.name[:20] not in keys] + self._own("replaced", rf"{KEY}\.\w+")
        found += self._abandoned_rebuilds(keys)
        # A submitted run has no record while it checks its data.
        uploads = [path for path in self._own("uploads", KEY) if not records.is_live(self.store, path.name)]
        folders = {name for record in kept for name in record.file.parts}  # By name, since the store may have moved.
        found += [path for path in uploads if path.name not in folders]
        if self.checkpoints:
            found += [path for path, users in self.checkpoint_users().items() if not users]
        return found + [records.path_of(self.store, run) for run in self.forget]

    def _abandoned_rebuilds(self, keys: set[str]) -> list[Path]:
        """Unfinished attempts at steps that are done, and whose checkpoints nothing waits for."""
        inventory = Inventory(self.store)
        begun = [path for path in self._own("work", KEY) if path.name in keys and inventory.is_done(path.name)]
        steps = (item for record in self.kept() for item in record.steps.items()) if begun else ()
        readers = (step for key, step in steps if step.kind in READS_CHECKPOINTS and not inventory.is_done(key))
        awaited = {need for step in readers for need in step.needs}
        return [path for path in begun if path.name not in awaited]

    def _own(self, folder: str, form: str) -> list[Path]:
        return [path for path in sorted(self.store.root.glob(f"{folder}/*")) if re.fullmatch(form, path.name)]

    def checkpoint_users(self) -> dict[Path, list[str]]:
        """For the checkpoints of each finished training run that is kept, the unfinished steps that need them."""
        kept, inventory = self.kept(), Inventory(self.store)
        folders = {key: self.store.folder(key) / CHECKPOINTS for record in kept for key in record.steps}
        users: dict[str, list[str]] = {key: [] for key, folder in folders.items() if folder.exists()}
        for record in kept:
            where = "" if record is self.current else f" in run {record.id}"
            for key, step in record.steps.items():
                if step.kind in READS_CHECKPOINTS and not inventory.is_done(key):
                    for need in users.keys() & step.needs:
                        users[need].append(f"{step.label}{where}")
            # What a run with --only left out counts until the file, or a later whole run, tells more.
            is_latest = record is self.current or (self.current is None and record is kept[-1])
            for key in users.keys() & record.awaited_checkpoints if record.undecided or is_latest else ():
                users[key].append(f"a system that is yet to be planned{where}")
        return {folders[key]: names for key, names in users.items()}

    def delete(self, shown: Collection[Path]) -> int:
        """Delete what the user agreed to, less what a run has taken up since. Returns the bytes freed."""
        agreed, freed = set(shown), 0
        while True:
            try:
                return freed + self._delete(agreed.__contains__)
            except OSError as error:
                # On a full disk no lease can be taken, by this process or by a run, until something has gone.
                free = (path for path in self.find() if path in agreed and not self._lock_of(path).exists())
                if not is_disk_full(error) or (path := max(free, key=lambda path: size([path]), default=None)) is None:
                    raise
                freed += _remove(path)

    def _delete(self, is_agreed: Callable[[Path], bool]) -> int:
        """Renaming is quick, so runs wait for the lease only briefly."""
        trash: list[Path] = []
        try:
            with self.store.lease("records"):
                for path in filter(is_agreed, self.find()):
                    lease = self.store.lease(self._lock_of(path).stem)
                    with suppress(Timeout, FileNotFoundError), lease.acquire(blocking=False):
                        trash.append(path.rename(self.store.work(f".{uuid4().hex}")))
        finally:
            freed = sum(map(_remove, trash))
        return freed

    def _lock_of(self, path: Path) -> Path:
        return self.store.root / "locks" / f"{self.store.key_of(path) or path.name}.lock"


def _remove(path: Path) -> int:
    freed = size([path])
    if path.is_dir():
        (path / MANIFEST).unlink(missing_ok=True)  # First, so that what is half deleted is not taken for done.
        rmtree(path)
    else:
        path.unlink()
    return freed
