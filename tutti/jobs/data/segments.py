"""Where each line of a set stands in its file: `segments.tsv` in the set's folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tutti.jobs.lines import read_lines, write_lines

SEGMENTS = "segments.tsv"


class Segment(NamedTuple):
    """Each field is empty where the file does not say."""

    document: str = ""
    domain: str = ""
    id: str = ""


def write_segments(folder: Path, segments: Sequence[Segment]) -> None:
    if any(map(any, segments)):
        rows = [Segment._fields, *segments]
        write_lines(folder / SEGMENTS, ("\t".join(" ".join(cell.split()) for cell in row) for row in rows))


def read_segments(folder: Path) -> list[Segment] | None:
    """One for each line of the set, or None if its file names no documents or domains."""
    if not (folder / SEGMENTS).exists():
        return None
    return [Segment(*line.split("\t")) for line in read_lines(folder / SEGMENTS)[1:]]
