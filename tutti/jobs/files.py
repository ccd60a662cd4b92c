"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

DRAFT = ".draft"
XLIFF_ENDINGS = ("xlf", "xliff", "sdlxliff", "mqxliff", "mxliff")


def draft_beside(path: Path) -> Path:
    return path.with_name(f".{uuid4().hex[:8]}{DRAFT}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path, which takes the place of `path` if the block ends well."""
    draft = draft_beside(path)
    try:
        yield draft
        flush(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait for the disk, so that a rename cannot outlive the contents in a power cut."""
    with path.open("rb") as file:
        os.fsync(file.fileno())


def link(original: Path, copy: Path) -> None:
    """A second name for a file that never changes, or a copy where the file system allows no such name."""
    copy.unlink(missing_ok=True)
    try:
        copy.hardlink_to(original.resolve())
    except OSError:
        copy_whole(original, copy)


def copy_whole(original: Path, copy: Path) -> None:
    with replacing(copy) as draft:
        shutil.copyfile(original, draft)


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_text(value: Any) -> str:
    """For people to read too."""
    return json.dumps(value, indent=1, ensure_ascii=False)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json_text(value) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
