"""From the user's files, in any format, to plain line-aligned files in the store."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from tutti.jobs.data.corpus import Languages, write_corpus
from tutti.jobs.data.memories import read_gettext, read_tmx
from tutti.jobs.data.settings import Text
from tutti.jobs.data.tables import read_csv, read_jsonl, read_tsv
from tutti.jobs.errors import InputError
from tutti.jobs.files import write_json
from tutti.jobs.lines import batched, iter_lines, write_lines
from tutti.jobs.work import SUMMARY, Work

Block = Sequence[Sequence[str]]
"""Equally many lines of each side."""

BLOCK_LINES = 5_000
READERS = {
    "tsv": read_tsv,
    "csv": read_csv,
    "jsonl": read_jsonl,
    "tmx": read_tmx,
    "po": read_gettext,
    "mo": read_gettext,
}
LINE_BREAK = re.compile(r"[ \t\r]*\n\s*")


def read_corpus(work: Work, *, parts: tuple[Text, ...], languages: Languages) -> None:
    blocks = (
        (index, [("\n".join(lines) + "\n").encode() for lines in block])
        for index, part in enumerate(parts)
        for block in read_blocks(part, list(languages.values()))
    )
    write_corpus(work.folder, languages, blocks)


def read_set(work: Work, *, parts: tuple[Text], languages: Languages) -> None:
    blocks = read_blocks(parts[0], list(languages.values()))
    write_set(work.folder, [[line for lines in side for line in lines] for side in zip(*blocks, strict=True)])


def write_set(folder: Path, sides: Block) -> None:
    """The source, and then each reference."""
    write_lines(folder / "source.txt", sides[0])
    for index, reference in enumerate(sides[1:]):
        write_lines(folder / f"reference{index}.txt", reference)
    write_json(folder / SUMMARY, {"lines": len(sides[0])})


def check(*, parts: tuple[Text, ...], languages: Languages) -> None:
    """Raise whatever reading would, and write nothing."""
    for part in parts:
        for _ in read_blocks(part, list(languages.values())):
            pass


def read_blocks(text: Text, languages: Sequence[str]) -> Iterator[Block]:
    empty = True
    for files in text.groups:
        if text.file and text.format != "text":
            blocks = _records(files[0], text, languages)
        else:
            blocks = _aligned(files, text.encoding)
        for block in blocks:
            empty = False
            yield block
    if empty:
        raise InputError("there is no text in it.", text.groups[0][0])


def _aligned(files: Sequence[Path], encoding: str) -> Iterator[Block]:
    """Spare blank lines at the end of a file pair up with nothing, so they cannot shift anything."""
    counts, spare_text = [0] * len(files), False
    for block in zip_longest(*(batched(iter_lines(file, encoding), BLOCK_LINES) for file in files), fillvalue=()):
        shared = min(map(len, block))
        counts = [count + len(lines) for count, lines in zip(counts, block, strict=True)]
        spare_text |= any(any(lines[shared:]) for lines in block)
        if shared and not spare_text:
            yield [lines[:shared] for lines in block]
    if spare_text:
        found = ", ".join(f"{file} has {n} line{'s' * (n != 1)}" for file, n in zip(files, counts, strict=True))
        raise InputError(f"These files must match line by line, but {found}. Look for a lost, added or split line.")


def _records(file: Path, text: Text, languages: Sequence[str]) -> Iterator[Block]:
    for records in batched(READERS[str(text.format)](file, text, languages), BLOCK_LINES):
        yield [[_one_line(cell) for cell in side] for side in zip(*records, strict=True)]


def _one_line(cell: str) -> str:
    return (LINE_BREAK.sub(" ", cell) if "\n" in cell else cell).strip(" \r")
