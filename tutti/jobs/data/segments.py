"""Where each line of a set stands in its file, and how other texts are lined up with the set by that."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines, write_lines

SEGMENTS = "segments.tsv"
SCORED = "scored.json"


class Segment(NamedTuple):
    """Each field is empty where the file does not say."""

    document: str = ""
    domain: str = ""
    id: str = ""


@dataclass(frozen=True)
class NamedText:
    """A source, a reference or a system's output."""

    name: str
    lines: list[str]
    segments: Sequence[Segment] = ()
    """One for each line, if the file has them."""
    scored: Sequence[bool] = ()
    """For each segment of a WMT file, whether it counts. `kept` drops the others' lines and leaves this as it is."""

    def kept(self) -> Self:
        if len(self.scored) != len(self.lines):
            return self
        lines, segments = list(compress(self.lines, self.scored)), list(compress(self.segments, self.scored))
        return replace(self, lines=lines, segments=segments)

    @property
    def has_ids(self) -> bool:
        return bool(self.segments and self.segments[0].id)

    def lined_up(self, other: "NamedText", gaps: bool = False) -> list[str]:
        """A line for each of `other`'s: by id if both have ids, else in order. With `gaps`, a missing one is blank."""
        if self.has_ids and other.has_ids:
            return self._by_id(other, gaps)
        count, whole = len(other.lines), len(other.scored)
        if whole <= count:
            return self.counted(count, f"{other.name} has {count:,}")
        if len(self.lines) >= whole and len(lines := trimmed(self.lines, whole)) == whole:
            return list(compress(lines, other.scored))
        return self.counted(count, f"{other.name} has {count:,} ({whole:,} with the segments that are not scored)")

    def counted(self, count: int, reason: str) -> list[str]:
        """All its lines or only those that are scored, whichever are `count`."""
        for lines in (self.lines, self.kept().lines):
            if len(lines := trimmed(lines, count)) == count:
                return lines
        found = len(self.lines)
        fix = "Each sentence needs one line, even if it is empty, and a line ends in LF or CRLF."
        message = f"This file has {found:,} line{'s' * (found != 1)}, but {reason}. {fix}"
        raise InputError(message, self.name, min(found, count) + 1)

    def _by_id(self, other: "NamedText", gaps: bool) -> list[str]:
        lines, wanted = dict(zip(_keys(self.segments), self.lines, strict=True)), list(_keys(other.segments))
        missing = [key for key in wanted if key not in lines]
        if missing and (not gaps or len(missing) == len(wanted)):
            raise InputError(f"This file lacks {_described(missing)}, which {other.name} has.", self.name)
        spare = set(_keys(self.kept().segments)).difference(wanted)
        if spare and all(other.scored) and not gaps:
            raise InputError(f"This file has {_described(sorted(spare))}, which {other.name} lacks.", self.name)
        return [lines.get(key, "") for key in wanted]


def lined_up_set(source: NamedText, references: Sequence[NamedText]) -> tuple[NamedText, list[list[str]]]:
    """Only the segments that are scored, unless there is no reference: then all are translated."""
    if not references:
        return replace(source, scored=()), []
    first, *others = references
    if first.has_ids and source.has_ids:
        unscored = {key for key, scored in zip(_keys(first.segments), first.scored, strict=True) if not scored}
        own = zip(_keys(source.segments), source.scored, strict=True)
        source = replace(source, scored=[scored and key not in unscored for key, scored in own])
    elif first.has_ids:
        source = replace(first.kept(), name=source.name, lines=source.lined_up(first.kept()))
    source = source.kept()
    return source, [first.lined_up(source), *(other.lined_up(source, gaps=True) for other in others)]


def joined(texts: Sequence[NamedText]) -> NamedText:
    lines = [line for text in texts for line in text.lines]
    segments = [segment for text in texts for segment in text.segments or [Segment()] * len(text.lines)]
    scored = [scored for text in texts for scored in text.scored or [True] * len(text.lines)]
    return NamedText(texts[0].name, lines, segments, scored)


def trimmed(lines: list[str], count: int) -> list[str]:
    """Editors leave blank lines at the end of a file. Beyond `count`, they are no sentences."""
    return lines if any(map(str.strip, lines[count:])) else lines[:count]


def write_segments(folder: Path, source: NamedText) -> None:
    if any(map(any, source.segments)):
        rows = [Segment._fields, *source.segments]
        write_lines(folder / SEGMENTS, ("\t".join(" ".join(cell.split()) for cell in row) for row in rows))
    if not all(source.scored):
        write_json(folder / SCORED, list(source.scored))


def read_segments(folder: Path) -> list[Segment] | None:
    """One for each line of the set, or None if its file names no documents or domains."""
    if not (folder / SEGMENTS).exists():
        return None
    return [Segment(*line.split("\t")) for line in read_lines(folder / SEGMENTS)[1:]]


def stored_source(source: Path) -> NamedText:
    """The source of a set in the store, as it was read."""
    scored = read_json(source.with_name(SCORED)) if source.with_name(SCORED).exists() else ()
    return NamedText("its set", read_lines(source), read_segments(source.parent) or (), scored)


def _keys(segments: Sequence[Segment]) -> Iterator[tuple[str, str, int]]:
    seen = Counter[tuple[str, str]]()
    for document, _, number in segments:
        seen[document, number] += 1
        yield document, number, seen[document, number]


def _described(keys: Sequence[tuple[str, str, int]]) -> str:
    more = f" and {len(keys) - 1:,} more" if len(keys) > 1 else ""
    return f"segment {keys[0][1]} of the document '{keys[0][0]}'{more}"
