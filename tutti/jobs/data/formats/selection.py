"""Which text a path means, and in what format: `wmt.tgz/test/en-de.xml#A` is reference A in a member of an archive."""

import re
from contextlib import suppress
from pathlib import Path

from tutti.jobs.archives import ARCHIVE, split_member
from tutti.jobs.data.formats.request import Format, Request
from tutti.jobs.data.formats.tables import is_table
from tutti.jobs.errors import InputError
from tutti.jobs.files import XLIFF_ENDINGS
from tutti.jobs.lines import COMPRESSIONS, HEAD_BYTES, ending, iter_bytes
from tutti.jobs.settings import Settings

EXTENSIONS: dict[str, Format] = {
    "tsv": "tsv",
    "tab": "tsv",
    "csv": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "tmx": "tmx",
    **dict.fromkeys(XLIFF_ENDINGS, "xliff"),
    "po": "po",
    "mo": "mo",
    "xml": "wmt",
    "sgm": "sgm",
    "sgml": "sgm",
}
XML_ROOTS: dict[bytes, Format] = {b"tmx": "tmx", b"xliff": "xliff"}
XML_ROOTS |= dict.fromkeys([b"mteval", b"srcset", b"refset", b"tstset"], "sgm")
MARK = rb"(?:\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*"
STARTS: dict[Format, bytes] = {
    "jsonl": MARK + rb'[\[\s]*\{\s*"',
    "wmt": MARK + b"<",
    "sgm": MARK + b"<",
    "po": MARK + b"(#|msgid|msgctxt)",
    "mo": rb"\xde\x12\x04\x95|\x95\x04\x12\xde",
}
NAMED = re.compile(rf"(.*?\.(?:{'|'.join(EXTENSIONS)})(?:\.(?:{COMPRESSIONS}))?)#(.+)", re.IGNORECASE)


class Selection(Settings):
    """Stands for a path where the contents of a file on disk are not all that a step's key must see."""

    path: Path
    """The file on disk."""
    member: str | None = None
    name: str | None = None
    """A column, a sheet, a system or a translator."""
    format: Format = "text"

    @property
    def file(self) -> Path:
        """What readers open."""
        return self.path / (self.member or "")

    @property
    def title(self) -> str:
        return f"{self.file}#{self.name}" if self.name else str(self.file)


Location = Path | Selection


def selection(location: Location) -> Selection:
    return location if isinstance(location, Selection) else Selection(path=location)


def simplest(chosen: Selection) -> Location:
    return chosen.path if chosen == Selection(path=chosen.path) else chosen


def split_name(text: str, folder: Path = Path()) -> tuple[str, str | None]:
    """A path and what follows its #, unless a file is really called so."""
    named = NAMED.fullmatch(text)
    return (named[1], named[2]) if named and not (folder / text).exists() else (text, None)


def from_path(path: Path) -> Selection:
    """What a path on the command line means."""
    text, name = split_name(str(path))
    file, member = split_member(Path(text))
    return Selection(path=file, member=member, name=name)


def format_of(file: Path) -> Format:
    if ARCHIVE.search(file.name):
        return "archive"
    extension = ending(file.name.lower())
    if extension == "xml" and (root := re.search(rb"<(?:\w+:)?(\w+)", re.sub(rb"(?s)<!--.*?-->", b"", _head(file)))):
        return XML_ROOTS.get(root[1].lower(), "wmt")
    return EXTENSIONS.get(extension, "text")


def with_format(location: Location, encoding: str = "utf-8") -> Selection:
    """With its format, for a file that gives one text. Plain lines are often named .csv or .mo, and stay lines."""
    chosen = selection(location)
    found = format_of(chosen.file)
    if not chosen.name and found in ("tsv", "csv"):
        found = found if is_table(chosen.file, Request((), (), encoding=encoding), found == "tsv") else "text"
    elif not chosen.name and found in STARTS:
        found = found if re.match(STARTS[found], _head(chosen.file)) else "text"
    return chosen.model_copy(update={"format": found})


def _head(file: Path) -> bytes:
    """Its first ASCII characters, in any encoding. A fault in the file is reported when it is read."""
    with suppress(InputError):
        return next(iter_bytes(file), b"")[:HEAD_BYTES].replace(b"\0", b"")
    return b""
