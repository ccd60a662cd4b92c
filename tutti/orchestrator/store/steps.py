"""The store's layout, and what a finished step's folder holds.

steps/KEY     finished steps. The folder, with its manifest, is the only record that a step is done.
work/KEY      steps under way, kept through a crash
replaced/     what a step held before it was rebuilt with other bytes
logs/KEY.log  what a step printed
runs/         what each run was made of
studies/      Optuna studies, which grow
models/       the commit that each name on the hub meant when it was first planned
downloads/    corpora that came from a URL
locks/        leases, which expire when their holder stops renewing them
"""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import SoftFileLease

from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum, read_json, write_json
from tutti.jobs.work import CHECKPOINTS, EVENTS, MANIFEST

FORMAT = 2
MARKER = "store.json"
FOLDERS = ("steps", "work", "replaced", "logs", "runs", "studies", "locks", "digests")
LEASE_SECONDS = 60
LARGE_FILE = 1 << 24
"""The size from which remembering a digest is worth more than computing it again."""

Manifest = dict[str, Any]


def key_for(text: str) -> str:
    """A name for what `text` describes, short enough for a folder."""
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def step_key(kind: str, version: int, identity: dict[str, Any]) -> str:
    return key_for(json.dumps([kind, version, identity], sort_keys=True))


def is_checkpoint(name: str) -> bool:
    return name.startswith(f"{CHECKPOINTS}/")


def result_digest(manifest: Manifest, part: str = "") -> str:
    """Of the bytes that other steps read from a step: all of its result, or one file or folder of it."""
    files = {name: file for name, file in manifest["files"].items() if name != EVENTS and not is_checkpoint(name)}
    read = [name for name in sorted(files) if not part or f"{name}/".startswith(f"{part}/")]
    return key_for(repr([(name, files[name]["sha256"]) for name in read]))


def read_manifest(folder: Path) -> Manifest | None:
    try:
        return dict(read_json(folder / MANIFEST))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


@dataclass
class Store:
    root: Path
    digests: dict[Path, str] = field(default_factory=dict, repr=False)
    """Of every outside file seen so far."""

    def __post_init__(self) -> None:
        self.root = self.root.resolve()
        if (found := self.format() or FORMAT) > FORMAT:
            message = f"This store has format {found}, and this Tutti reads up to {FORMAT}. Upgrade it."
            raise InputError(message, self.root / MARKER)

    def format(self) -> int | None:
        """None if there is no store here yet."""
        try:
            return int(read_json(self.root / MARKER)["format"])
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                "This file is damaged, or is not Tutti's. Name another --store.", self.root / MARKER
            ) from None

    def create(self) -> None:
        """Never among someone else's files of the same names, which would then be taken for the store's own."""
        names = (*FOLDERS, "uploads", "artifacts", "mlflow.db")
        taken = [name for name in names if (self.root / name).is_file() or any(self.root.glob(f"{name}/*"))]
        if taken and self.format() is None:
            raise InputError(f"This folder is not a store, and has its own '{taken[0]}'. Name a new folder.", self.root)
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            if self.format() is None:
                write_json(self.root / MARKER, {"format": FORMAT})
            for name in FOLDERS:
                (self.root / name).mkdir(exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError) as error:
            raise InputError(f"The store cannot be made here: {error.strerror}.", self.root) from None

    @cached_property
    def steps(self) -> Path:
        return self.root / "steps"

    def refresh(self, key: str | None = None) -> None:
        """See what other hosts have published, and where the step `key` is now worked on.

        NFS remembers for a minute whether a name was there, unless the folder that holds it is opened again.
        """
        for folder in (self.steps, self.work(key).parent, self.work(key)) if key else (self.steps,):
            with suppress(FileNotFoundError):
                os.close(os.open(folder, os.O_RDONLY))

    def folder(self, key: str) -> Path:
        return self.steps / key

    def work(self, key: str) -> Path:
        return self.root / "work" / key

    def unfinished(self, key: str) -> Path | None:
        """The folder of a step that has begun and not ended."""
        with suppress(FileNotFoundError):
            names = os.listdir(self.work(key))  # noqa: PTH208  Several times as quick, and asked of every step.
            if EVENTS in names:  # Format 1 had no attempts.
                return self.work(key)
            return next((path for name in names if ((path := self.work(key) / name) / MANIFEST).exists()), None)
        return None

    def latest(self, key: str) -> Path:
        """The folder with a step's newest events. A step has both while it is rebuilt."""
        return self.unfinished(key) or self.folder(key)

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
        with suppress(OSError):  # The store may be new, read-only or full.
            write_json(memo, digest)
        return digest

    def manifest(self, key: str) -> Manifest | None:
        return read_manifest(self.folder(key))

    def remove(self, folder: Path) -> None:
        """Delete a folder so that nobody ever sees a part of it under its name."""
        with suppress(FileNotFoundError):
            shutil.rmtree(folder.rename(self.work(f".{uuid4().hex}")), ignore_errors=True)


def open_store(file: Path, root: Path | None) -> Store:
    return Store(root or file.parent / ".tutti")
