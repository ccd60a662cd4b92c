"""The reader of each format, and one text out of a file of any of them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO

from tutti.jobs.archives import members
from tutti.jobs.data.formats.request import Format, Records, Request, one_line
from tutti.jobs.data.formats.selection import Selection
from tutti.jobs.data.formats.wmt import NoSuchTextError, has_references, read_wmt
from tutti.jobs.data.segments import NamedText, Segment
from tutti.jobs.errors import InputError
from tutti.jobs.language import closest
from tutti.jobs.lines import ending, iter_lines, name_of

READERS: dict[Format, str] = {
    "tsv": "tables:read_tsv",
    "csv": "tables:read_csv",
    "jsonl": "objects:read_jsonl",
    "parquet": "objects:read_parquet",
    "xlsx": "workbooks:read_xlsx",
    "tmx": "memories:read_tmx",
    "xliff": "memories:read_xliff",
    "po": "gettext:read_po",
    "mo": "gettext:read_mo",
}
"""Those that give records, by name, so that only the library in use is imported."""

WMT = ("wmt", "sgm")
MARKUP = re.compile(r"\s*<(\?xml\s|!DOCTYPE\s|(tmx|xliff|dataset|mteval|srcset|refset|tstset|doc|seg)\s+\w+=)", re.I)


def records(chosen: Selection, request: Request) -> Records:
    if chosen.name and (chosen.format in ("xliff", "po", "mo") or (len(request.roles) > 1 and chosen.format != "xlsx")):
        raise InputError(f"#{chosen.name} chooses nothing here. A table's two columns go in `columns`.", chosen.file)
    reader: Callable[[Path, Request], Records] = resolve_name(f"{__package__}.{READERS[chosen.format]}")
    return reader(chosen.file, replace(request, name=chosen.name))


def texts(chosen: Selection, request: Request) -> list[NamedText]:
    """All that a file has in one role: several texts in WMT's formats, and one in any other."""
    if chosen.format in WMT:
        return read_wmt(chosen.file, replace(request, name=chosen.name), chosen.format == "sgm")
    if chosen.format not in READERS:
        return [NamedText(chosen.title, list(lines(chosen, request)))]
    rows = list(records(chosen, replace(request, labelled=True)))
    return [NamedText(chosen.title, [one_line(row[0]) for row in rows], [Segment(*row[1:]) for row in rows])]


def both_sides(chosen: Selection, request: Request) -> tuple[NamedText, list[NamedText]]:
    """The source and the references in one file of WMT's XML. A name chooses among the translators."""
    unnamed = chosen.model_copy(update={"name": None})
    sources, targets = (
        replace(request, roles=(role,), languages=(language,))
        for role, language in zip(request.roles, request.languages, strict=True)
    )
    if len(found := texts(unnamed, sources)) > 1:  # The set is used backwards, so its references are the sources.
        return only(texts(chosen, sources)), texts(unnamed, targets)
    try:
        return found[0], texts(chosen, targets)
    except NoSuchTextError:
        if chosen.name or has_references(chosen.file, request):
            raise
        return found[0], []


def count_texts(chosen: Selection, request: Request) -> int:
    return len(texts(chosen, request)) if chosen.format in WMT else 1


def only(found: list[NamedText]) -> NamedText:
    if len(found) > 1:
        path, names = found[0].name.rpartition("#")[0], ", ".join(text.name.rpartition("#")[2] for text in found)
        raise InputError(f"one text is needed here, but it has {len(found)}. Add #NAME to choose among {names}.", path)
    return found[0]


def lines(chosen: Selection, request: Request) -> Iterator[str]:
    """The one text that is asked for, as a stream where the format allows it."""
    if chosen.format == "text":
        return plain_lines(chosen.file, request.encoding)
    if chosen.format == "archive":
        return plain_lines(by_language(chosen.file, request)[0], request.encoding)
    if chosen.format in WMT:
        return chain.from_iterable(text.lines for text in texts(chosen, request))
    return (one_line(record[0]) for record in records(chosen, request))


def plain_lines(file: Path | BinaryIO, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file that a user gives as plain text, unless it is something else."""
    found = iter_lines(file, encoding, nuls=False)
    head = list(islice(found, 10))
    if MARKUP.match("\n".join(head)):
        fix = "Give it as a file whose name ends in .xml, .sgm, .tmx or .xlf, or remove the tags."
        raise InputError(f"this is markup, not plain text. {fix}", name_of(file), 1)
    return chain(head, found)


def by_language(archive: Path, request: Request) -> list[Path]:
    """The members that end in the languages' codes, as in OPUS's archives: News.de-en.en and News.de-en.de."""
    names = members(archive)
    endings = {name: ending(name) for name in names if "." in name}
    labels = [closest(tuple(endings.values()), language) for language in request.languages]
    sides = [[name for name, ending in endings.items() if ending == label] for label in labels]
    if any(len(side) != 1 for side in sides) or len(set(labels)) < len(labels):
        found = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
        raise InputError(f"this is an archive. Name a member, as in {archive.name}/MEMBER, among: {found}.", archive)
    return [archive / name for [name] in sides]
