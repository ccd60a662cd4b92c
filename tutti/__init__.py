"""Tutti: a distributed experiment orchestrator for machine translation."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutti.jobs.errors import InputError, JobError

if TYPE_CHECKING:
    from tutti.jobs.systems.system import System
    from tutti.orchestrator.api import Results, RunError, results, run

__all__ = ["InputError", "JobError", "Results", "RunError", "load", "results", "run"]


def load(folder: str | Path) -> "System":
    """The system that `tutti export` wrote to `folder`, ready to translate."""
    from tutti.jobs.systems.description import read_export
    from tutti.jobs.systems.system import System

    return System(read_export(Path(folder)).load())


def __getattr__(name: str) -> Any:
    """So that importing a job imports nothing of the orchestrator."""
    if name not in __all__:
        raise AttributeError(f"module 'tutti' has no attribute '{name}'")
    return getattr(import_module("tutti.orchestrator.api"), name)


def __dir__() -> list[str]:
    return __all__
