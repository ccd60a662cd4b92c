"""Compiling a kernel once, for every later process.

Numba notices a change only to a kernel's own file, and not to the files that the kernel calls into. So the cache's
folder is named for the contents of this whole package.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile
from threading import RLock
from typing import Any, TypeVar, cast

import numba
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_LOCK = RLock()


def kernel(signature: str | list[str] | None = None, **options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with a cache, without the GIL, and without checks for division by zero."""

    def compiled(function: Function) -> Function:
        folder, config = cache_folder(Path(__file__).parent), cast(Any, numba.config)
        jit: Any = numba.njit(signature, cache=bool(folder), nogil=True, error_model="numpy", **options)
        with _LOCK:  # Numba has one setting for the whole process, which it reads as it decorates.
            usual, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
            try:
                return cast(Function, jit(function))
            finally:
                config.CACHE_DIR = usual

    return compiled


@cache
def cache_folder(package: Path) -> Path | None:
    """In the first place that can be written. With none, each process compiles for itself."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(package.glob("*.py")))).hexdigest()[:16]
    for place in (os.getenv("NUMBA_CACHE_DIR") or package / "__pycache__", user_cache_path("tutti")):
        with suppress(OSError):
            (folder := Path(place, f"kernels-{digest}")).mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=folder).close()
            return folder
    return None
