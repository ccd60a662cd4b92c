"""Writes runs through MLflow's public client, and only what differs from what MLflow already holds."""

import logging
import shutil
import time
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import batched, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tutti.orchestrator.store.user import user_name
from tutti.orchestrator.tracking.content import PASSING_TAGS, TABLES, Point, RunContent, cut, milliseconds, write_files
from tutti.orchestrator.tracking.destination import DATABASE, Destination, quieten_mlflow, sqlite_uri
from tutti.orchestrator.tracking.internals import relocate_artifacts

quieten_mlflow()

from mlflow import MlflowClient  # noqa: E402
from mlflow.entities import Metric, Param, RunTag, ViewType  # noqa: E402

logging.getLogger("mlflow").setLevel(logging.CRITICAL)

IDENTITY = "tutti.identity"
EMPTY_TABLE = '{"columns": [], "data": []}'
METRICS_AT_ONCE, OTHERS_AT_ONCE = 800, 100


@dataclass
class LoggedRun:
    """A run as MLflow has it."""

    id: str
    status: str
    tags: dict[str, str]
    metrics: dict[str, float]
    parameters: dict[str, str]
    is_deleted: bool = False


def connect(destination: Destination) -> MlflowClient:
    """Call it under the store's lease: processes that create one database together ruin it."""
    root = destination.store.root
    if destination.is_own and not (root / DATABASE).exists():
        # Made aside, since a database whose migrations were cut short cannot be opened again.
        draft = root / f".{DATABASE}.draft"
        for leftover in (draft, *root.glob(f"*{DATABASE}*-journal")):
            leftover.unlink(missing_ok=True)
        MlflowClient(sqlite_uri(draft)).search_experiments()
        shutil.rmtree(destination.artifacts, ignore_errors=True)
        draft.rename(root / DATABASE)
    client = MlflowClient(destination.uri)
    if destination.is_own:
        relocate_artifacts(root / DATABASE, destination.artifacts)
    return client


class MlflowExperiment:
    def __init__(self, client: MlflowClient, destination: Destination, name: str) -> None:
        self._client, self._destination = client, destination
        if (found := client.get_experiment_by_name(name)) is None:
            # A server has a place of its own.
            folder = None if destination.is_server else destination.artifacts.as_uri()
            tags = {"mlflow.experimentKind": "custom_model_development"}  # Or the UI opens on its view for chatbots.
            found = client.get_experiment(client.create_experiment(name, folder, tags))
        elif found.lifecycle_stage == "deleted":  # Its name stays taken.
            client.restore_experiment(found.experiment_id)
        self.id: str = found.experiment_id
        self.tags: dict[str, str] = dict(found.tags)
        self.runs = self._runs()
        """By identity."""

    def _runs(self) -> dict[str, LoggedRun]:
        runs, token = {}, None
        while True:
            page = self._client.search_runs([self.id], f"tags.`{IDENTITY}` != ''", ViewType.ALL, page_token=token)
            for run in page:
                info, data, is_deleted = run.info, run.data, run.info.lifecycle_stage == "deleted"
                logged = LoggedRun(info.run_id, info.status, data.tags, data.metrics, data.params, is_deleted)
                runs[data.tags[IDENTITY]] = logged
            if not (token := page.token):
                return runs

    def set_tag(self, key: str, value: str) -> None:
        if self.tags.get(key) != value:
            self._client.set_experiment_tag(self.id, key, value)
            self.tags[key] = value

    def write(self, run: RunContent) -> None:
        """Cut short at any point, it is completed by the next call."""
        self._update(self.runs.get(run.identity) or self._create(run), run)

    def _create(self, run: RunContent) -> LoggedRun:
        tags = cut(run.origin) | {IDENTITY: run.identity, "mlflow.user": user_name()}
        tags |= {"mlflow.parentRunId": self.runs[run.parent].id} if run.parent else {}
        created = self._client.create_run(self.id, milliseconds(run.start), tags, run.name)
        self.runs[run.identity] = LoggedRun(created.info.run_id, "RUNNING", dict(created.data.tags), {}, {})
        return self.runs[run.identity]

    def _update(self, logged: LoggedRun, run: RunContent) -> None:
        if logged.is_deleted:
            return
        if run.artifacts and logged.tags.get("artifacts") != run.tags["artifacts"]:
            with TemporaryDirectory() as folder:
                run.artifacts(Path(folder))
                # Logging a table appends to it, so one that is there already is emptied first.
                tables = {one.path for one in self._client.list_artifacts(logged.id, TABLES)} if run.tables else set()
                write_files(dict.fromkeys(tables & run.tables.keys(), lambda: EMPTY_TABLE), Path(folder))
                self._client.log_artifacts(logged.id, folder)
            for path, columns in run.tables.items():
                self._client.log_table(logged.id, columns(), path)
        scores = [Point(key, value, None, 0) for key, value in run.metrics.items() if logged.metrics.get(key) != value]
        self._log(logged, [*run.points, *scores], run.parameters(), cut(run.tags))
        logged.metrics |= run.metrics
        self.drop_tags(logged, PASSING_TAGS - run.tags.keys())
        self.set_status(logged, run.status, run.end)

    def set_tags(self, logged: LoggedRun, tags: Mapping[str, str]) -> None:
        self._log(logged, [], {}, cut(tags))

    def set_metrics(self, logged: LoggedRun, metrics: Mapping[str, float]) -> None:
        self._log(logged, [Point(key, value, None, 0) for key, value in metrics.items()], {}, {})
        logged.metrics |= metrics
        if metrics:
            time.sleep(0.002)  # MLflow tells the newer of two values by the millisecond.

    def delete(self, logged: LoggedRun) -> None:
        self._client.delete_run(logged.id)
        logged.is_deleted = True
        if self._destination.is_own:
            shutil.rmtree(self._destination.artifacts / logged.id, ignore_errors=True)

    def drop_tags(self, logged: LoggedRun, keys: Set[str]) -> None:
        for key in keys & logged.tags.keys():
            self._client.delete_tag(logged.id, key)
            del logged.tags[key]

    def _log(
        self, logged: LoggedRun, points: Sequence[Point], settings: Mapping[str, str], tags: Mapping[str, str]
    ) -> None:
        metrics = [Metric(point.curve, point.value, milliseconds(point.time), point.step) for point in points]
        params = [Param(key, value) for key, value in settings.items() if key not in logged.parameters]
        changed = [RunTag(key, value) for key, value in tags.items() if logged.tags.get(key) != value]
        # Backwards, so that the tags, which say what has been written, go with the last batch.
        kinds = batched(metrics, METRICS_AT_ONCE), batched(params, OTHERS_AT_ONCE), batched(changed, OTHERS_AT_ONCE)
        batches: list[Any] = list(zip_longest(*kinds, fillvalue=()))
        for batch in reversed(batches):
            self._client.log_batch(logged.id, *batch)
        logged.tags |= tags
        logged.parameters = dict(settings) | logged.parameters

    def set_status(self, logged: LoggedRun, status: str, end: float | None = None) -> None:
        if logged.status == status:
            return
        if status == "RUNNING":
            self._client.update_run(logged.id, status)
        else:
            self._client.set_terminated(logged.id, status, milliseconds(end))
        logged.status = status
