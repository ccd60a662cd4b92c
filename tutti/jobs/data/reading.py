"""From the user's files, in any format, to plain line-aligned files in the store."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, zip_longest
from pathlib import Path

from tutti.jobs.data.corpus import Languages, write_corpus
from tutti.jobs.data.formats import readers
from tutti.jobs.data.formats.request import Role, one_line
from tutti.jobs.data.formats.selection import Selection
from tutti.jobs.data.segments import NamedText, Segment, joined, lined_up_set, write_segments
from tutti.jobs.data.settings import StoredText, TextSettings
from tutti.jobs.errors import InputError
from tutti.jobs.files import write_json
from tutti.jobs.lines import iter_lines, write_lines
from tutti.jobs.work import SUMMARY, Work

Block = Sequence[Sequence[str]]
"""Equally many lines of each side."""

BLOCK_LINES = 5_000


def read_corpus(work: Work, *, parts: tuple[TextSettings, ...], languages: Languages) -> None:
    blocks = (
        (index, [("\n".join(lines) + "\n").encode() for lines in block])
        for index, part in enumerate(parts)
        for block in read_blocks(part, list(languages.values()))
    )
    write_corpus(work.folder, languages, blocks)


def read_set(work: Work, *, parts: tuple[TextSettings], languages: Languages) -> None:
    source, references = read_whole(parts[0], list(languages.values()))
    write_set(work.folder, [source.lines, *references])
    write_segments(work.folder, source)


def write_set(folder: Path, sides: Block) -> None:
    """The source, and then each reference."""
    write_lines(folder / "source.txt", sides[0])
    for index, reference in enumerate(sides[1:]):
        write_lines(folder / f"reference{index}.txt", reference)
    write_json(folder / SUMMARY, {"lines": len(sides[0])})


def read_blocks(text: TextSettings, languages: Sequence[str]) -> Iterator[Block]:
    """A corpus, as a stream."""
    empty = True
    for files in text.groups:
        for block in group_blocks(text, files, languages):
            empty = False
            yield block[: len(languages)]
    if empty:
        raise InputError("there is no text in it.", text.groups[0][0].file)


def read_whole(text: TextSettings, languages: Sequence[str]) -> tuple[NamedText, list[list[str]]]:
    """A set's source, with its documents and domains, and its references."""
    groups = [_whole_group(text, files, languages) for files in text.groups]
    source = joined([source for source, _ in groups])
    if not source.lines:
        raise InputError("there is no text in it.", text.groups[0][0].file)
    references = [
        [line for own, found in groups for line in (found[index] if index < len(found) else [""] * len(own.lines))]
        for index in range(max(len(found) for _, found in groups))
    ]
    if references and not any(map(str.strip, references[0])):
        raise InputError("This reference is empty.", text.groups[0][:2][-1].file)
    return source, references


def group_blocks(text: TextSettings, files: Sequence[Selection], languages: Sequence[str]) -> Iterator[Block]:
    """The blocks of one of `text.groups`."""
    if isinstance(text, StoredText):
        return _aligned(files, [iter_lines(chosen.file) for chosen in files])
    if len(languages) == 1:
        return _aligned(files, [readers.lines(files[0], text.request(["text"], languages))])
    if any(chosen.format in readers.WMT for chosen in files):
        source, references = _by_ids(text, files, languages)
        return zip(*(batched(side, BLOCK_LINES) for side in (source.lines, *references)), strict=True)
    if text.file and text.format != "archive":
        return _records(text, files[0], languages, labelled=False)
    if text.file:
        members = readers.by_language(files[0].file, text.request(_roles(2), languages))
        files = [Selection(path=member) for member in members]
    sides = zip(files, _roles(len(files)), strict=True)
    return _aligned(files, [readers.lines(chosen, text.request([role], languages)) for chosen, role in sides])


def _whole_group(
    text: TextSettings, files: Sequence[Selection], languages: Sequence[str]
) -> tuple[NamedText, list[list[str]]]:
    if any(chosen.format in readers.WMT for chosen in files):
        return _by_ids(text, files, languages)
    if text.file and text.format != "archive":
        source, *others = _sides(_records(text, files[0], languages, labelled=True))
        count = len(text.columns or languages) - 1
        segments = [Segment(*labels) for labels in zip(*others[count:], strict=True)]
        return NamedText(files[0].title, source, segments), others[:count]
    source, *references = _sides(group_blocks(text, files, languages))
    if files[0].format in ("text", "archive"):
        return NamedText(files[0].title, source), references
    [labelled] = readers.texts(files[0], text.request(["source"], languages))
    return replace(labelled, lines=source, segments=labelled.segments[: len(source)]), references


def _by_ids(
    text: TextSettings, files: Sequence[Selection], languages: Sequence[str]
) -> tuple[NamedText, list[list[str]]]:
    """WMT's files line up by their segments' ids, and one may hold the source and several references."""
    if text.file:
        source, references = readers.both_sides(files[0], text.request(_roles(2), languages))
    else:
        source = readers.only(readers.texts(files[0], text.request(["source"], languages)))
        references = [one for chosen in files[1:] for one in readers.texts(chosen, text.request(["target"], languages))]
    return lined_up_set(source, references)


def _roles(count: int) -> list[Role]:
    return ["target" if index else "source" for index in range(count)]


def _sides(blocks: Iterator[Block]) -> list[list[str]]:
    return [list(chain.from_iterable(side)) for side in zip(*blocks, strict=True)] or [[]]


def _aligned(files: Sequence[Selection], sides: Sequence[Iterator[str]]) -> Iterator[Block]:
    """Spare blank lines at the end of a file pair up with nothing, so they cannot shift anything."""
    counts, spare_text = [0] * len(files), False
    for block in zip_longest(*(batched(side, BLOCK_LINES) for side in sides), fillvalue=()):
        shared = min(map(len, block))
        counts = [count + len(lines) for count, lines in zip(counts, block, strict=True)]
        spare_text |= any(any(lines[shared:]) for lines in block)
        if shared and not spare_text:
            yield [lines[:shared] for lines in block]
    if spare_text:
        found = ", ".join(f"{one.title} has {n} line{'s' * (n != 1)}" for one, n in zip(files, counts, strict=True))
        raise InputError(f"These files must match line by line, but {found}. Look for a lost, added or split line.")


def _records(text: TextSettings, chosen: Selection, languages: Sequence[str], labelled: bool) -> Iterator[Block]:
    request = replace(text.request(_roles(len(text.columns or languages)), languages), labelled=labelled)
    for records in batched(readers.records(chosen, request), BLOCK_LINES):
        yield [list(map(one_line, side)) for side in zip(*records, strict=True)]
