"""The two ways to fail that are not bugs. Both reach the user as one message, with no traceback."""

import errno
import os
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

DISK_FULL = "The disk is full. Free some space (`tutti gc` may help) and run again."


class InputError(ValueError):
    """Something that the user gave is wrong. The command exits with status 2."""

    def __init__(self, message: str, path: Path | str | None = None, line: int | None = None) -> None:
        self.place = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{self.place}: {message}" if self.place else message)


class JobError(RuntimeError):
    """A job cannot reach a result, and knows why. The command exits with status 1."""


class MachineError(JobError):
    """The cause lies in the machine, so the failure says nothing of the job's settings."""


def is_disk_full(error: Exception) -> bool:
    """By the system's wording, since safetensors and SentencePiece pass that on but raise no OSError."""
    return any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The likely fix for an unknown name, as a sentence."""
    names = sorted(choices)
    if close := get_close_matches(word, names, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(names[:30])}." if names else "There is none to choose from."
