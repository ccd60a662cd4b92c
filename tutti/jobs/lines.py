"""Line-aligned text. A line ends at LF or CRLF, and not at other breaks, so that two sides can never drift apart."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO, TypeVar

from xopen import xopen

from tutti.jobs.errors import InputError

T = TypeVar("T")

BLOCK_BYTES = 1 << 20


def iter_bytes(file: Path | BinaryIO) -> Iterator[bytes]:
    """The contents of a file or stream, uncompressed, in blocks as they arrive."""
    try:
        with xopen(file, "rb", threads=0) as stream:
            while block := stream.read1(BLOCK_BYTES):  # type: ignore[attr-defined]
                yield block
    except Exception as error:  # Each decompressor has errors of its own.
        reason = getattr(error, "strerror", None) or f"It is damaged, cut short, or not what its name says ({error})"
        raise InputError(f"cannot be read. {reason}.", _name(file)) from error


def iter_text(file: Path | BinaryIO, encoding: str = "utf-8") -> Iterator[str]:
    """The text of a file or stream, without a byte order mark, in blocks."""
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for block in chain(iter_bytes(file), [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            message = (
                f"these bytes are not {encoding.removesuffix('-sig').upper()}. Save the file as UTF-8, or name its"
                " `encoding` beside its path in the experiments file (such as cp1252, gb18030 or utf-16)."
            )
            raise InputError(message, _name(file), line) from None
        line += text.count("\n")
        yield text


def iter_blocks(file: Path | BinaryIO, encoding: str = "utf-8") -> Iterator[list[str]]:
    """Lines without their ends and trailing spaces, as many at a time as have arrived."""
    unfinished, end = list[str](), "\r"  # Only in a file without any LF does CR end a line.
    for text in iter_text(file, encoding):
        unfinished.append(text)
        if "\n" in text:
            *lines, rest = "".join(unfinished).split("\n")
            unfinished, end = [rest], "\n"
            yield [line.rstrip(" \r") for line in lines]
    if (last := "".join(unfinished)).rstrip(" \r"):
        yield [line.rstrip(" \r") for line in last.rstrip(" ").removesuffix(end).split(end)]


def iter_lines(file: Path | BinaryIO, encoding: str = "utf-8") -> Iterator[str]:
    return chain.from_iterable(iter_blocks(file, encoding))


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


def batched(items: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


def _name(file: Path | BinaryIO) -> str:
    return str(file if isinstance(file, Path) else getattr(file, "name", "input"))
