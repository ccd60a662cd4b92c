"""Tutti: a distributed experiment orchestrator for machine translation."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tutti.jobs.systems.system import System


def load(folder: str | Path) -> "System":
    """The system that `tutti export` wrote to `folder`, ready to translate."""
    from tutti.jobs.systems.export import read_export
    from tutti.jobs.systems.system import System

    return System(read_export(Path(folder)).load())
