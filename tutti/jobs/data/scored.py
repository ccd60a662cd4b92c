"""The files that users bring to be scored or reranked: translations, references and sources, in any format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from tutti.jobs.data.formats import readers
from tutti.jobs.data.formats.request import Request, Role
from tutti.jobs.data.formats.selection import Selection, from_path, with_format
from tutti.jobs.data.segments import NamedText, trimmed
from tutti.jobs.errors import InputError

Given = Path | Selection | BinaryIO
"""A path as it is typed on the command line, what an experiments file made of one, or standard input."""


def read_texts(files: Sequence[Given], role: Role, language: str = "") -> list[NamedText]:
    """One text for each file, but for WMT's, which may hold several."""
    found = []
    for file in files:
        if isinstance(file, Path | Selection):
            chosen = with_format(from_path(file) if isinstance(file, Path) else file)
            found += readers.texts(chosen, Request((role,), (language,)))
        else:
            found.append(NamedText("-", list(readers.plain_lines(file))))
    return found


def read_scored(
    files: Sequence[Given], references: Sequence[Given], language: str = "", source: Given | None = None
) -> tuple[list[NamedText], list[NamedText], list[str]]:
    """The systems' outputs, the references and any source, lined up, without the segments that WMT does not score."""
    outputs, targets = read_texts(files, "output", language), read_texts(references, "target", language)
    sources = [readers.only(read_texts([source], "source"))] if source else []
    first = [*targets, *sources][0].kept()
    if not first.has_ids:
        first = replace(first, lines=trimmed(first.lines, min(len(output.lines) for output in outputs)))
    _refuse_empty(first, "reference" if targets else "source")
    return (
        [NamedText(output.name, output.lined_up(first)) for output in outputs],
        [
            NamedText(other.name, other.lined_up(first, gaps=True)) if index else first
            for index, other in enumerate(targets)
        ],
        sources[0].lined_up(first) if sources else [],
    )


def lined_up_outputs(outputs: Sequence[NamedText], scored_only: bool) -> list[list[str]]:
    """Several systems' translations of one source."""
    first, *others = outputs
    first = first.kept() if scored_only else replace(first, scored=[True] * len(first.scored))
    if others and not first.has_ids:
        first = replace(first, lines=trimmed(first.lines, min(len(other.lines) for other in others)))
    return [first.lines, *(other.lined_up(first) for other in others)]


def holds_systems(path: Path) -> bool:
    """Whether it is in one of WMT's formats, which hold the outputs of any number of systems."""
    return with_format(from_path(path)).format in readers.WMT


def read_references(files: Sequence[Given], count: int, language: str = "") -> list[list[str]]:
    """The references of `count` sentences."""
    first, *others = read_texts(files, "target", language)
    kept = first.kept()
    if len(kept.lines) < count == len(first.lines):
        found = f"{count - len(kept.lines):,} of its {count:,} segments are in test suites or have no reference"
        raise InputError(f"{found}. Give candidates for only the other {len(kept.lines):,}.", first.name)
    first = replace(kept, lines=kept.counted(count, f"there are {count:,} sentences to score"))
    _refuse_empty(first)
    return [first.lines, *(other.lined_up(first, gaps=True) for other in others)]


def read_source(file: Given, count: int, other: Path) -> list[str]:
    """The source of the `count` sentences that `other` translates."""
    return readers.only(read_texts([file], "source")).counted(count, f"{other} has {count:,}")


def _refuse_empty(text: NamedText, role: str = "reference") -> None:
    if not any(map(str.strip, text.lines)):
        raise InputError(f"This {role} is empty.", text.name)
