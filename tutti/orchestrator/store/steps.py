"""The folder that holds everything computed.

steps/KEY    finished steps. The folder, with its manifest, is the only record that a step is done.
work/KEY     steps under way, kept through a crash
logs/KEY.log what a step printed
runs/        what each run was made of
studies/     Optuna studies, which grow
locks/       leases, which expire when their holder stops renewing them
"""

import hashlib
import os
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import SoftFileLease

from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum, flush, read_json, write_json
from tutti.jobs.work import SCRATCH

FORMAT = 1
MANIFEST = "step.json"
LEASE_SECONDS = 60
LARGE_FILE = 1 << 24
"""The size from which remembering a digest is worth more than computing it again."""


def key_for(text: str) -> str:
    """A name for what `text` describes, short enough for a folder."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass
class Store:
    root: Path
    digests: dict[Path, str] = field(default_factory=dict, repr=False)
    """Of every outside file seen so far."""

    def __post_init__(self) -> None:
        self.root = self.root.resolve()
        marker = self.root / "store.json"
        if marker.exists() and (found := read_json(marker)["format"]) > FORMAT:
            raise InputError(f"This store has format {found}, and this Tutti reads up to {FORMAT}. Upgrade it.", marker)

    def create(self) -> None:
        try:
            for name in ("steps", "work", "logs", "runs", "studies", "locks", "digests"):
                (self.root / name).mkdir(parents=True, exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"The store cannot be made here: {error.strerror}.", self.root) from None
        if not (self.root / "store.json").exists():
            write_json(self.root / "store.json", {"format": FORMAT})

    @cached_property
    def steps(self) -> Path:
        return self.root / "steps"

    def folder(self, key: str) -> Path:
        return self.steps / key

    def work(self, key: str) -> Path:
        return self.root / "work" / key

    def latest(self, key: str) -> Path:
        """The folder with a step's newest events. A damaged step has both while it is made again."""
        return self.work(key) if self.work(key).exists() else self.folder(key)

    def log(self, key: str) -> Path:
        return self.root / "logs" / f"{key}.log"

    def study(self, key: str) -> Path:
        return self.root / "studies" / key

    def key_of(self, path: Path) -> str | None:
        """The key of the step whose folder holds `path`."""
        depth = len(self.steps.parts)
        return path.parts[depth] if path.parts[:depth] == self.steps.parts and len(path.parts) > depth else None

    def lease(self, name: str) -> SoftFileLease:
        """A lock that works over NFS. A dead holder's is taken at once on its own host, and on expiry elsewhere."""
        return SoftFileLease(self.root / "locks" / f"{name}.lock", lease_duration=LEASE_SECONDS, thread_local=False)

    def digest(self, path: Path) -> str:
        """The SHA-256 of an outside file."""
        if path not in self.digests:
            self.digests[path] = checksum(path) if path.stat().st_size < LARGE_FILE else self._remembered(path)
        return self.digests[path]

    def _remembered(self, path: Path) -> str:
        # The change time catches an edit that restores the size and the modification time.
        status = path.stat()
        name = f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}.json"
        memo = self.root / "digests" / name
        if memo.exists():
            return str(read_json(memo))
        digest = checksum(path)
        if os.access(memo.parent, os.W_OK):
            write_json(memo, digest)
        return digest

    def manifest(self, key: str) -> dict[str, Any] | None:
        try:
            return dict(read_json(self.folder(key) / MANIFEST))
        except (FileNotFoundError, ValueError):
            return None

    def damage(self, key: str) -> str | None:
        """What is wrong with a step's folder, if anything. A file is read only if it was touched since it was made."""
        if (manifest := self.manifest(key)) is None:
            return f"{MANIFEST} is missing"
        for name, file in manifest["files"].items():
            path = self.folder(key) / name
            if not path.is_file():
                return f"{name} is missing"
            status = path.stat()
            if status.st_size != file["size"] or (
                status.st_mtime_ns != file["modified"] and checksum(path) != file["sha256"]
            ):
                return f"{name} is damaged"
        return None

    def is_done(self, key: str) -> bool:
        return self.damage(key) is None

    def publish(self, key: str, manifest: dict[str, Any]) -> None:
        """Turn a step's work folder into its result, in one rename."""
        work = self.work(key)
        files = {}
        for path in sorted(filter(Path.is_file, work.rglob("*"))):
            name = path.relative_to(work)
            if path.suffix == ".draft":
                path.unlink()
            elif name.parts[0] not in (SCRATCH, MANIFEST):
                flush(path)
                status = path.stat()
                files[str(name)] = {"size": status.st_size, "modified": status.st_mtime_ns, "sha256": checksum(path)}
        write_json(work / MANIFEST, manifest | {"files": files})
        self.remove(self.folder(key))
        work.rename(self.folder(key))
        shutil.rmtree(self.folder(key) / SCRATCH, ignore_errors=True)

    def remove(self, folder: Path) -> None:
        """Delete a folder so that nobody ever sees a part of it under its name."""
        if folder.exists():
            shutil.rmtree(folder.rename(self.work(f".{uuid4().hex}")))


def open_store(file: Path, root: Path | None) -> Store:
    return Store(root or file.parent / ".tutti")
