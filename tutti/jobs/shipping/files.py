"""What the translators' file formats share."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tutti.jobs.errors import InputError
from tutti.jobs.language import closest, is_code

Translate = Callable[[list[str]], list[str]]


class Filled(NamedTuple):
    data: bytes
    """The whole file."""
    filled: int
    left: int = 0
    """Untranslated entries that could not be filled."""


def check_language(label: str, language: str, side: str, path: Path) -> None:
    if is_code(label) and not closest((label,), language):
        raise InputError(f"its {side} are in {label}, but the system's are in {language}.", path)
