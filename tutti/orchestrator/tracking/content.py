"""What one MLflow run should hold, under keys that MLflow accepts."""

import json
import re
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tutti.orchestrator.tracking.destination import identity

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

LONGEST_VALUE = 5000
TABLES = "tables"
PASSING_TAGS = {"failure", "trial_rank", "tuned_on", "favours", "seeds", "differs"}
"""Those that a run can lose again."""


class Point(NamedTuple):
    curve: str
    value: float
    time: float | None
    step: int


@dataclass
class RunContent:
    identity: str
    name: str
    status: Status
    parent: str | None = None
    """The identity of the run above it."""
    start: float | None = None
    end: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    origin: Mapping[str, str] = field(default_factory=dict)
    """Tags that tell how it came about, and so are written once, as settings are."""
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    curves: list[str] = field(default_factory=list)
    """The steps whose events hold them."""
    points: list[Point] = field(default_factory=list)
    """What MLflow lacks of them."""
    artifacts: Callable[[Path], None] | None = None
    """Fills a folder. It is called when the tag `artifacts` changes."""
    tables: Mapping[str, Callable[[], dict[str, list[Any]]]] = field(default_factory=dict)
    """By path, what gives their columns. They are written with the artifacts."""

    def parameters(self) -> dict[str, str]:
        return cut(_flattened(self.settings))


def write_files(files: Mapping[str, Path | Callable[[], str]], folder: Path) -> None:
    """Each is a file to copy, or gives a text."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, folder / name)
        else:
            (folder / name).write_text(content(), encoding="utf-8")


def numbers(section: str, values: Mapping[str, Any]) -> dict[str, float]:
    """MLflow charts the metrics before one slash together."""
    section = key_part(section)
    return {
        f"{section}/{key_part(key)}": float(value) for key, value in values.items() if isinstance(value, int | float)
    }


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings under dotted keys, as `--set` names them."""
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= _flattened(value, f"{prefix}{key_part(key)}.")
        else:
            flat[prefix + key_part(key)] = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return flat


def cut(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value[:LONGEST_VALUE] for key, value in values.items()}


def milliseconds(seconds: float | None) -> int:
    """None is now."""
    return int(1000 * (seconds or time.time()))


def key_part(name: str) -> str:
    """A name in the characters that MLflow's keys allow. One that had to change stays apart from all others."""
    part = re.sub(r"[^\w .-]|^\.", "_", name)[:100]
    return part if part == name else f"{part}-{identity(name)[:4]}"
