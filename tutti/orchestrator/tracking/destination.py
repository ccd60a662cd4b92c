"""Where runs are tracked, and the store's note of which MLflow run each system has there."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel

from tutti.jobs.files import replacing
from tutti.orchestrator.store.records import RunRecord, any_is_live
from tutti.orchestrator.store.steps import Store, key_for

DATABASE = "mlflow.db"
LAYOUT = 2
"""Raise it when runs gain tags or files, so that those of earlier runs are written again."""


@dataclass(frozen=True)
class Destination:
    store: Store
    uri: str

    @classmethod
    def of(cls, store: Store, uri: str | None = None) -> Self:
        return cls(store, uri or os.environ.get("MLFLOW_TRACKING_URI") or sqlite_uri(store.root / DATABASE))

    @property
    def is_own(self) -> bool:
        return self.uri == sqlite_uri(self.store.root / DATABASE)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http:", "https:", "databricks"))

    @property
    def artifacts(self) -> Path:
        """Those of the store's own database go when it is rebuilt. Another file's lie beside it, in no one store."""
        if not self.is_own and self.uri.startswith("sqlite:///"):
            return Path(self.uri.partition(":///")[2]).resolve().parent / "mlartifacts"
        return self.store.root / "artifacts" / ("own" if self.is_own else "other")

    def state(self, record: RunRecord) -> str | None:
        """Changes with the store's own database and with all that it mirrors. None where that cannot be known."""
        root = self.store.root
        if not (self.is_own and (root / DATABASE).exists()) or any_is_live(self.store):
            return None
        others = sorted(path for path in root.glob("runs/*.json") if path.stem != record.id)
        times = [path.stat().st_mtime_ns for path in (root / DATABASE, self.store.steps, *others)]
        return identity(LAYOUT, str(root), times, record.model_dump_json(exclude={"time"}))

    def redacted(self, text: str) -> str:
        password = urlsplit(self.uri).password
        return text.replace(f":{password}@", ":***@") if password else text

    def problem(self, error: BaseException) -> str:
        while deeper := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
            error = deeper  # The first cause is the plain one: a connection refused, say.
        cause = " ".join(self.redacted(str(error)).split())[:200].rstrip(".")
        if self.is_own:
            return f"MLflow failed: {cause}. If {self.store.root / DATABASE} is damaged, delete it."
        return f"MLflow at {self.redacted(self.uri)} failed: {cause}."


def quieten_mlflow() -> None:
    """Call it before MLflow is imported, so that it neither calls its makers nor waits minutes for a server."""
    for variable, value in {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_DISABLE_AGENT_HINT": "true",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    }.items():
        os.environ.setdefault(variable, value)


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{path}"


class TrackingState(BaseModel):
    """MLflow has the last word on what it holds. This lets a report name runs without asking it."""

    writer: str = ""
    """The process that wrote to MLflow last. Any other must look again before it writes."""
    uri: str = ""
    runs: dict[str, str] = {}
    """MLflow's ids, by identity."""
    settled: str | None = None
    """The destination's state when MLflow last lacked nothing."""

    @classmethod
    def load(cls, store: Store) -> Self:
        try:
            return cls.model_validate_json((store.root / "tracking.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return cls()

    def save(self, store: Store) -> None:
        with replacing(store.root / "tracking.json") as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")


def identity(*parts: object) -> str:
    return key_for(json.dumps(parts))


def system_identity(record: RunRecord, name: str) -> str:
    """A system keeps its MLflow run until a setting changes what it computes. A new set or metric adds to it."""
    system = record.systems[name]
    first = next(iter(system.sets.values()), None)
    # In format 1, whose records have no `content`, other scoring made another run.
    keys = first and ([first.translations] if record.content else [first.translations, first.score])
    return identity(record.experiment, name, system.steps, keys)


def run_ids(store: Store, record: RunRecord) -> dict[str, str]:
    """For the systems that have reached MLflow."""
    runs = TrackingState.load(store).runs
    return {name: runs[key] for name in record.systems if (key := system_identity(record, name)) in runs}
