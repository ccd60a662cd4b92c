"""Numba notices a change only to a kernel's own file, and not to those that the kernel calls into."""

from contextlib import suppress
from pathlib import Path

SHARED = "simd.py", "models/cpu_products.py", "decoding/cpu/attention.py"
"""The files that other files' kernels call into."""


def forget_stale_kernels(jobs: Path) -> None:
    """After a `git pull`, an old kernel could otherwise read arrays that a new one has laid out differently."""
    changed = max((jobs / name).stat().st_mtime for name in SHARED)
    for index in jobs.rglob("*.nbi"):
        with suppress(OSError):  # Another worker was quicker, or the install is read-only.
            if index.stat().st_mtime < changed:
                index.unlink()
