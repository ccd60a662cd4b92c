"""Notices, through Python's audit events, when a user's function reads a file that it has not declared.

This keeps results true, and is no sandbox: native code and other processes open files unseen.
"""

import json
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from threading import get_ident
from traceback import walk_stack
from typing import Any
from urllib.parse import unquote, urlsplit

DECLARE = (
    "list it beside the function, as in {function: qe.py:score, files: [model.bin]}, and open it by a relative path."
)
READS = {"open", "sqlite3.connect"}
LISTINGS = {"os.listdir", "os.scandir"}
TEMPORARIES = {"tempfile.mkstemp", "tempfile.mkdtemp"}
EVENTS = READS | LISTINGS | TEMPORARIES
SYSTEM = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/lib", "/usr/lib64", "/usr/local/cuda", "/usr/share")
OF_LIBRARIES = ("~/.config", "~/.cache/numba", "~/.cache/tutti", "~/.triton")


class FileGuard:
    active: "FileGuard | None" = None

    def __init__(self, copies: Path, home: Path) -> None:
        self.copies, self.home = copies.resolve(), home.resolve()
        self.complaint: str | None = None
        self._code = f"{copies}{os.sep}"
        self._made: set[Path] = set()
        self._thread = 0

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raises PermissionError at the read, and again at the end if the function caught that."""
        _install()
        self.complaint, self._thread = None, get_ident()
        outer, FileGuard.active = FileGuard.active, self
        try:
            yield
        finally:
            FileGuard.active = outer
        if self.complaint:
            raise PermissionError(self.complaint)

    def check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not isinstance(arguments[0], str | bytes | os.PathLike) or arguments[0] in (":memory:", ""):
            return
        path = Path(os.fsdecode(arguments[0])).resolve()
        flags = arguments[2] if event == "open" else 0
        if event in TEMPORARIES:
            self._made.add(path)
        elif (complaint := self._complaint(path, flags, event in LISTINGS)) and self._is_the_functions_doing():
            if "__pycache__" not in path.parts:  # Python and numba do without a cache that they cannot open.
                self.complaint = self.complaint or complaint
            raise PermissionError(complaint)

    def _complaint(self, path: Path, flags: int, is_listing: bool) -> str | None:
        writes = flags & (os.O_WRONLY | os.O_RDWR)
        if path.is_relative_to(self.copies):
            name = os.path.relpath(path, self.home)
            if writes:
                return f"writes {name} among its stored files, which must not change. Write to a temporary folder."
            if path.exists():
                return None
        else:
            if writes and (flags & os.O_TRUNC or not path.exists()):
                self._made.add(path)
            is_read = not (is_listing or flags & os.O_WRONLY) and path.is_file()
            if not is_read or _is_installed(path) or not self._made.isdisjoint([path, *path.parents]):
                return None
            name = str(path)
        return (
            f"reads {name}, which is not among its files. So that Tutti can keep a copy and notice a change, {DECLARE}"
        )

    def _is_the_functions_doing(self) -> bool:
        """Not another thread's, nor that of an installed package that looks for its settings as it is imported."""
        for frame, _ in walk_stack(sys._getframe()):
            if frame.f_code.co_filename.startswith(self._code):
                return True
            if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
                return False
        return get_ident() == self._thread


@cache
def _install() -> None:
    """A hook cannot be removed, so one serves all functions."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in EVENTS and (guard := FileGuard.active):
            guard.check(event, arguments)

    _installed_folders(), _editable_projects()  # They read files, which they must not do from within the hook.
    sys.addaudithook(hook)


def _is_installed(path: Path) -> bool:
    """Whether a file belongs to the system, to Python or to an installed package."""
    if {"site-packages", "dist-packages"} & set(path.parts) or not _installed_folders().isdisjoint(path.parents):
        return True
    projects = _editable_projects()
    packages = (folder for folder in path.parents if not projects.isdisjoint(folder.parents))
    return any((folder / "__init__.py").exists() for folder in packages)


@cache
def _installed_folders() -> frozenset[Path]:
    python = [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in ("etc", "lib", "share", "ssl")]
    folders = [*SYSTEM, *OF_LIBRARIES, *python, sysconfig.get_path("stdlib"), Path(__file__).parents[1]]
    return frozenset(Path(os.path.expanduser(str(folder))).resolve() for folder in folders)  # noqa: PTH111


@cache
def _editable_projects() -> frozenset[Path]:
    origins = [json.loads(each.read_text("direct_url.json") or "{}") for each in distributions()]
    urls = [origin["url"] for origin in origins if origin.get("dir_info", {}).get("editable")]
    return frozenset(Path(unquote(urlsplit(url).path)).resolve() for url in urls)
