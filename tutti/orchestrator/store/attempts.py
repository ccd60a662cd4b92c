"""One owner's work on a step, in a folder that no other owner has used.

A lease can expire while its holder's worker lives on. So whoever takes a step over renames its folder. The earlier
worker's paths then lead nowhere, and it can neither write nor publish.
"""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from uuid import uuid4

from tutti.jobs.files import DRAFT, checksum, flush, write_json
from tutti.jobs.work import CHECKPOINTS, EVENTS, MANIFEST, SCRATCH
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.steps import Manifest, Store, read_manifest, result_digest

RESUMED_FROM = (SCRATCH, CHECKPOINTS, EVENTS, MANIFEST)
PREDECESSOR = f"{SCRATCH}/.replaced"


@dataclass(frozen=True)
class Attempt:
    store: Store
    key: str
    folder: Path
    replaces: bool = False
    """Whether the step's folder was there when this began: damaged, stale, or without checkpoints that are needed."""

    @classmethod
    def begin(cls, inventory: Inventory, key: str, inputs: dict[str, str | None]) -> Self:
        """Take over what earlier attempts left, unless they read other bytes. The caller holds the step's lease."""
        store = inventory.store
        folder = store.work(key) / f"attempt-{uuid4().hex[:12]}"
        store.refresh(key)
        with suppress(FileNotFoundError):  # Its worker has published it this instant.
            if earlier := store.unfinished(key):
                earlier.rename(folder)
        if (manifest := read_manifest(folder)) and not inventory.changed_input(manifest):
            for path in folder.iterdir():
                if path.name not in RESUMED_FROM:  # The earlier worker may hold it open.
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        else:
            store.remove(folder)
            folder.mkdir(parents=True)
            write_json(folder / MANIFEST, {"inputs": inputs})
        (folder / EVENTS).touch()  # Or NFS would hide a worker's first events from this host, which looks at once.
        return cls(Store(store.root), key, folder, store.folder(key).exists())

    def is_held(self) -> bool:
        return (self.folder / MANIFEST).exists()

    def discard(self) -> None:
        self.store.remove(self.folder)
        self._leave()

    def publish(self, manifest: Manifest) -> None:
        """Turn the folder into the step's result, in one rename. Every rename here fails once the step is lost."""
        manifest = (read_manifest(self.folder) or {}) | manifest | {"files": self._files()}
        write_json(self.folder / MANIFEST, manifest)
        result = self.store.folder(self.key)
        if self.replaces and result.exists():
            (self.folder / SCRATCH).mkdir(exist_ok=True)
            result.rename(self.folder / PREDECESSOR)
        self.folder.rename(result)
        if (old := read_manifest(result / PREDECESSOR)) and result_digest(old) != result_digest(manifest):
            (result / PREDECESSOR).rename(self.store.root / "replaced" / f"{self.key}.{uuid4().hex[:8]}")
        shutil.rmtree(result / SCRATCH, ignore_errors=True)
        self._leave()

    def _files(self) -> dict[str, dict[str, int | str]]:
        files: dict[str, dict[str, int | str]] = {}
        for path in sorted(filter(Path.is_file, self.folder.rglob("*"))):
            name = path.relative_to(self.folder)
            if path.suffix == DRAFT:
                path.unlink()
            elif name.parts[0] not in (SCRATCH, MANIFEST):
                flush(path)
                status = path.stat()
                files[str(name)] = {"size": status.st_size, "modified": status.st_mtime_ns, "sha256": checksum(path)}
        return files

    def _leave(self) -> None:
        with suppress(OSError):
            self.store.work(self.key).rmdir()
