"""Members of zip and tar archives, named as if the archive were a folder: `en-de.zip/news.en`.

They are read as streams, so no name in an archive ever decides where something is written.
"""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

from xopen import xopen

from tutti.jobs.errors import InputError, suggestion

ARCHIVE = re.compile(r"\.(zip|tgz|tbz2|txz|tar(\.(gz|xz|bz2|zst))?)$", re.IGNORECASE)


def split_member(path: Path) -> tuple[Path, str | None]:
    """The file on disk, and the member of it that `path` names, if any."""
    for parent in path.parents:
        if ARCHIVE.search(parent.name) and parent.is_file():
            return parent, path.relative_to(parent).as_posix()
    return path, None


def members(archive: Path) -> list[str]:
    """The names of its files, without the hidden ones that macOS adds."""
    with unreadable_refused(archive):
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as opened:
                names = [info.filename for info in opened.infolist() if not info.is_dir()]
        else:
            with xopen(archive, "rb", threads=0) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                names = [info.name for info in tar if info.isfile()]
    return [name for name in map(_plain, names) if not PurePosixPath(name).name.startswith(".")]


@contextmanager
def open_member(archive: Path, member: str) -> Iterator[IO[bytes]]:
    with unreadable_refused(archive):
        if _is_zip(archive):
            with zipfile.ZipFile(archive) as opened:
                for name in opened.namelist():
                    if _plain(name) == member and not name.endswith("/"):
                        with opened.open(name) as file:
                            yield file
                        return
        else:
            with xopen(archive, "rb", threads=0) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
                for info in tar:
                    if _plain(info.name) == member and info.isfile() and (content := tar.extractfile(info)):
                        yield content
                        while stream.read(1 << 20):  # The compressor's checksum stands at the very end.
                            pass
                        return
    raise InputError(f"this archive has no file '{member}'. {suggestion(member, members(archive))}", archive)


@contextmanager
def unreadable_refused(file: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each archiver and decompressor has errors of its own.
        reason = getattr(error, "strerror", None) or f"It is damaged, cut short, or not what its name says ({error})"
        raise InputError(f"cannot be read. {reason}.", file) from error


def _is_zip(archive: Path) -> bool:
    return archive.suffix.lower() == ".zip"


def _plain(name: str) -> str:
    return PurePosixPath(name).as_posix().lstrip("/")
