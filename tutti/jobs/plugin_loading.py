"""Running a user's function among the copies of its files."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any, cast

from tutti.jobs.errors import JobError, is_disk_full
from tutti.jobs.file_guard import DECLARE, FileGuard

Function = Callable[..., Any]

_ONE_AT_A_TIME = RLock()
"""The working directory and the imports belong to the whole process."""


def load_function(path: Path, name: str, copies: Path | None, home: Path | None) -> Function:
    """Without `copies`, it runs where it lies and may read anything."""
    if copies is None or home is None:
        return cast(Function, getattr(_run_once(path, path.read_bytes()), name))
    surroundings = _surroundings(path, copies, home)
    return surroundings.entered()(cast(Function, getattr(surroundings.module, name)))


class _Surroundings:
    def __init__(self, path: Path, copies: Path, home: Path) -> None:
        self.path, self.copies, self.home = path, copies, home
        self.guard = FileGuard(copies, home)
        self.imported: dict[str, ModuleType] = {}
        """The user's other modules. They are hidden between calls, since another function may have its own `utils`."""
        with self.entered():
            self.module = _run(path, path.read_bytes())

    @contextmanager
    def entered(self) -> Iterator[None]:
        with _ONE_AT_A_TIME, chdir(self.home), self._own_imports():
            try:
                with self.guard.watching():
                    yield
            except Exception as error:
                if self.guard.complaint:
                    raise JobError(f"{self.path.name} {self.guard.complaint}") from error
                if _is_missing_file(error):
                    raise JobError(
                        f"{self.path.name} failed: {error}. If that is a file of yours, {DECLARE}"
                    ) from error
                raise

    @contextmanager
    def _own_imports(self) -> Iterator[None]:
        before, search_path, no_bytecode = set(sys.modules), sys.path[:], sys.dont_write_bytecode
        sys.path.insert(0, str(self.path.parent))
        sys.modules |= {name: module for name, module in self.imported.items() if name not in before}
        sys.dont_write_bytecode = True
        try:
            yield
        finally:
            for name in sys.modules.keys() - before:
                if name in self.imported or self._is_own(sys.modules[name]):
                    self.imported[name] = sys.modules.pop(name)
            sys.path[:], sys.dont_write_bytecode = search_path, no_bytecode

    def _is_own(self, module: ModuleType) -> bool:
        spec = getattr(module, "__spec__", None)
        places = [spec.origin, *(getattr(spec.submodule_search_locations, "_path", ()))] if spec else []
        return any(Path(place).is_relative_to(self.copies) for place in filter(None, places))


_surroundings = cache(_Surroundings)
"""A file runs once in a worker, so a model that it loads serves every shard."""


def _is_missing_file(error: Exception) -> bool:
    """Also by the system's wording, since native code opens files unseen and raises errors of its own."""
    is_os_error = isinstance(error, OSError | ModuleNotFoundError) and not is_disk_full(error)
    return is_os_error or os.strerror(errno.ENOENT) in str(error)


def _run(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"tutti_plugin_{sha256(bytes(path) + source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(source, path, "exec"), vars(module))
    return module


_run_once = cache(_run)
