"""Line-aligned text. A line ends at LF or CRLF, and not at other breaks, so that two sides can never drift apart."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import batched, chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from xopen import xopen

from tutti.jobs.archives import open_member, split_member, unreadable_refused
from tutti.jobs.errors import InputError

BLOCK_BYTES = 1 << 20
HEAD_BYTES = 4096
COMPRESSIONS = "gz|xz|bz2|zst"
COMPRESSED = re.compile(rf"\.({COMPRESSIONS})$", re.IGNORECASE)
NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a workbook. Name a member, as in a.zip/train.de, or end its name in .xlsx.",
    rb".{257}ustar": "a tar archive. Name a member, as in a.tar.gz/train.de.",
    rb"PAR1": "a Parquet file. End its name in .parquet.",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Office file. Save it as .xlsx, or as text in UTF-8.",
}
WIDE_ENCODINGS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"(..)*?(\n\0|([ -~]\0){3})": "utf-16le",
    rb"(..)*?(\0\n|(\0[ -~]){3})": "utf-16be",
}


def iter_bytes(file: Path | BinaryIO) -> Iterator[bytes]:
    """The contents of a file, a member of an archive or a stream, uncompressed, in blocks as they arrive."""
    with unreadable_refused(name_of(file)), ExitStack() as stack:
        archive, member = split_member(file) if isinstance(file, Path) else (Path(), None)
        packed = stack.enter_context(open_member(archive, member)) if member else file
        with xopen(packed, "rb", threads=0) as stream:
            while block := stream.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                yield block


@contextmanager
def seekable(path: Path) -> Iterator[IO[bytes]]:
    """For formats that are read from their end. What is compressed or in an archive is copied to a nameless file."""
    if path.is_file() and not COMPRESSED.search(path.name):
        with unreadable_refused(path):
            file = path.open("rb")
        with file:
            yield file
    else:
        with TemporaryFile() as copy:
            copy.writelines(iter_bytes(path))
            copy.seek(0)
            yield copy


def iter_text(file: Path | BinaryIO, encoding: str = "utf-8", nuls: bool = True) -> Iterator[str]:
    """The text of a file or stream, without a byte order mark, in blocks. A model may write `nuls`; people do not."""
    decoder, line, head = codecs.getincrementaldecoder(encoding)(), 1, b""
    at_start = True
    for block in chain(iter_bytes(file), [b""]):
        head = head or block[:HEAD_BYTES]
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise InputError(_not_text(head, f"these bytes are not {encoding.upper()}"), name_of(file), line) from None
        if not nuls and "\0" in text:
            line += text.partition("\0")[0].count("\n")
            fix = "Remove them (tr -d '\\000'), or see whether the file is damaged."
            raise InputError(_not_text(head, "there are NUL characters in the text", fix), name_of(file), line)
        line += text.count("\n")
        yield text.removeprefix("\ufeff") if at_start else text
        at_start &= not text


def _not_text(head: bytes, fault: str, fix: str = "") -> str:
    """The first bytes of a file choose the advice, and never how it is read."""
    for start, advice in NOT_TEXT.items():
        if re.match(start, head, re.DOTALL):
            return f"this is not text but {advice}"
    for start, name in WIDE_ENCODINGS.items():
        if re.match(start, head, re.DOTALL) and 2 * head.count(b"\0") >= head.count(b"\n") + head.count(b" "):
            return (
                f"{fault}: the file looks like {name.upper()}. Save it as UTF-8 (iconv -f {name}"
                f" -t utf-8), or write `encoding: {name}` beside its path in the experiments file."
            )
    return f"{fault}. " + (
        fix
        or "Save the file as UTF-8, or name its `encoding` beside its path in the experiments file (such as cp1252,"
        " gb18030 or shift_jis)."
    )


def iter_blocks(
    file: Path | BinaryIO, encoding: str = "utf-8", nuls: bool = True, trailing: str = " \r"
) -> Iterator[list[str]]:
    """Lines without their ends and any `trailing` characters, as many at a time as have arrived."""
    unfinished, end = list[str](), "\r"  # Only in a file without any LF does CR end a line.
    for text in iter_text(file, encoding, nuls):
        unfinished.append(text)
        if "\n" in text:
            *lines, rest = "".join(unfinished).split("\n")
            unfinished, end = [rest], "\n"
            yield [line.rstrip(trailing) for line in lines]
    if (last := "".join(unfinished)).rstrip(" \r"):
        yield [line.rstrip(trailing) for line in re.sub(rf"{end} *\Z", "", last).split(end)]


def iter_lines(file: Path | BinaryIO, encoding: str = "utf-8", nuls: bool = True) -> Iterator[str]:
    return chain.from_iterable(iter_blocks(file, encoding, nuls))


def read_lines(file: Path | BinaryIO, encoding: str = "utf-8") -> list[str]:
    return list(iter_lines(file, encoding))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write plain UTF-8, one line each."""
    with path.open("wb") as file:
        for batch in batched(lines, 10_000):
            text = "\n".join(batch) + "\n"
            if text.count("\n") != len(batch):
                raise ValueError(f"A line for {path} holds a line break.")
            file.write(text.encode())


def ending(name: str) -> str:
    """What follows a file name's last stop, under any compression."""
    return COMPRESSED.sub("", name).rpartition(".")[2]


def name_of(file: Path | BinaryIO) -> str:
    return str(file if isinstance(file, Path) else getattr(file, "name", "input"))
