"""The files that `tutti translate` reads and writes: text, gettext catalogues and XLIFF."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, BinaryIO

import typer

from tutti.jobs.errors import InputError
from tutti.jobs.files import XLIFF_ENDINGS, replacing

if TYPE_CHECKING:
    from tutti.jobs.systems.system import System

FILLERS = dict.fromkeys([".po", ".pot"], "tutti.jobs.shipping.po:fill_po")
FILLERS |= {f".{ending}": "tutti.jobs.shipping.xliff:fill_xliff" for ending in XLIFF_ENDINGS}
SIGNS = {".po": re.compile(r'^(msgid|msgstr)\s+".*"\s*$', re.MULTILINE), ".xlf": re.compile(r"<xliff\s[^>]*version=")}


def is_document(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in FILLERS


def fill(system: "System", path: Path, output: BinaryIO) -> None:
    from tutti.jobs.lines import iter_bytes

    filler = resolve_name(FILLERS[path.suffix.lower()])
    data, filled, left = filler(b"".join(iter_bytes(path)), path, system.translate, system.languages)
    output.write(data)
    typer.echo(f"Filled {filled:,} untranslated {'entry' if filled == 1 else 'entries'}, marked for review.", err=True)
    if left:
        typer.echo(f"Warning: {left:,} stay untranslated, since their inline tags did not come through.", err=True)


def refuse_document(lines: list[str], name: str) -> None:
    """Line by line, its markup would be translated too."""
    for suffix, sign in SIGNS.items():
        if sign.search("\n".join(lines[:500])):
            fix = f"Give it by a name that ends in {suffix}: tutti translate SYSTEM FILE{suffix} --output OUT{suffix}"
            raise InputError(f"this is {'a gettext catalogue' if suffix == '.po' else 'XLIFF'}. {fix}", name)


@contextmanager
def writing(path: Path | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that is replaced only when all is written. So it may be the input too."""
    if path is None or str(path) == "-":
        yield typer.get_binary_stream("stdout")
    elif path.is_dir() or not path.parent.is_dir():
        raise InputError("cannot be written. --output needs a file's name, in a folder that exists.", path)
    elif path.exists() and not path.is_file():  # Such as a pipe.
        with path.open("wb") as stream:
            yield stream
    else:
        with replacing(path.resolve()) as draft, draft.open("wb") as stream:
            yield stream
            if path.exists():
                draft.chmod(path.stat().st_mode)
