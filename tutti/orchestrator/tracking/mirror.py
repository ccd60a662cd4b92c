"""Brings MLflow up to date with the store: one run as it goes, and whatever earlier runs left out."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import dropwhile
from uuid import uuid4

from tutti.jobs.errors import JobError
from tutti.jobs.work import read_events
from tutti.orchestrator.reports.reporter import Reporter
from tutti.orchestrator.store import records
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.tracking import earlier, views
from tutti.orchestrator.tracking.client import MlflowExperiment, connect
from tutti.orchestrator.tracking.content import Point, RunContent, numbers
from tutti.orchestrator.tracking.destination import DATABASE, LAYOUT, Destination, TrackingState, identity
from tutti.orchestrator.tracking.runs import baseline_identity, report_run, runs_of, winners

DRIVER = "tutti.run"
GREEDY = {"curves/dev_bleu": "curves/dev_bleu_greedy"}
"""Training checks dev by greedy search, so its curve ends below the table's score, which is by beam search.

MRT checks with the system's own search.
"""


class Mirror:
    def __init__(self, destination: Destination, on_progress: Callable[[], None] = lambda: None) -> None:
        self.reading_seconds = 0.0
        """What it last cost to look at a run, apart from writing it."""
        self._destination, self._store, self._on_progress = destination, destination.store, on_progress
        self._reporter = Reporter(self._store)
        self._token = uuid4().hex
        self._experiments: dict[str, MlflowExperiment] = {}
        self._read: dict[tuple[str, str], int] = {}
        """For a run and one of its steps, the bytes of events that MLflow has."""
        self._news = ""

    @contextmanager
    def writing(self, looks_again: bool = False) -> Iterator[TrackingState]:
        """Makes this the store's only writer, on whatever host. What goes wrong inside is a `JobError`.

        With `looks_again`, it also sees what users have changed in MLflow since it last wrote.
        """
        with self._store.lease("tracking"):
            state, uri = TrackingState.load(self._store), self._destination.redacted(self._destination.uri)
            is_lost = self._destination.is_own and not (self._store.root / DATABASE).exists()
            if is_lost or state.uri != uri:
                state = TrackingState(uri=uri)
            if looks_again or state.writer != self._token:
                self._experiments.clear()
                state.writer = self._token
                state.save(self._store)
            saved = state.model_copy(deep=True)
            try:
                self._client = connect(self._destination)
                yield state
            except Exception as error:
                # A request that timed out may have been carried out, and a transaction that failed was undone.
                self._experiments.clear()
                raise JobError(self._destination.problem(error)) from error
            finally:
                state.runs |= {key: logged.id for one in self._experiments.values() for key, logged in one.runs.items()}
                if state != saved:
                    state.save(self._store)

    def experiment(self, name: str) -> MlflowExperiment:
        if name not in self._experiments:
            self._experiments[name] = MlflowExperiment(self._client, self._destination, name)
        return self._experiments[name]

    def catch_up(self, own: RunRecord | None = None) -> None:
        """Write the runs that MLflow lacks or has only in part. Those under way are left to their own drivers."""
        histories: dict[str, list[RunRecord]] = {}
        for record in records.load_all(self._store):
            is_own = own is not None and record.id == own.id
            if not is_own and not (record.status == "running" and records.is_live(self._store, record.id)):
                histories.setdefault(record.experiment, []).append(record)
        for name, history in histories.items():
            # All from the first gap on, since a later run has the last word on the systems that it shares.
            for record in dropwhile(self._is_mirrored, history):
                self.write(record, with_report=record is history[-1] and not (own and own.experiment == name))

    def _is_mirrored(self, record: RunRecord) -> bool:
        return self.experiment(record.experiment).tags.get(f"tutti.mirrored.{record.id}") == _stamp(record)

    def write(self, record: RunRecord, is_live: bool = False, with_report: bool = True) -> None:
        start = time.process_time()
        report = self._reporter.report(record)
        runs = list(runs_of(report, is_live))
        self.reading_seconds = time.process_time() - start
        experiment = self.experiment(record.experiment)
        for tag, view in views.view_tags(report).items():
            experiment.set_tag(tag, view)
        # Only when there is news, or two runs at once would keep undoing each other's work.
        digests = [one.digest for one in report.sets.values()]
        news = identity(record.id, digests, baseline_identity(report), len(runs), sorted(winners(report)))
        has_news, self._news = not is_live or news != self._news, news
        if has_news:
            earlier.set_aside_scores(experiment, report, runs)
        for run in runs:
            logged, read = experiment.runs.get(run.identity), {}
            run.tags |= {earlier.SYSTEM: run.name} | ({DRIVER: record.id} if run.status == "RUNNING" else {})
            if has_news or logged is None:
                run.tags |= {"latest": "true"} | earlier.name_tags(logged, run.name)
            if logged is None or logged.status != run.status or run.status == "RUNNING":
                read = self._add_points(run, is_new=logged is None)
            experiment.write(run)
            self._read |= read
            self._on_progress()
        if has_news:
            earlier.mark_superseded(experiment, report)
            earlier.move_verdict(experiment, report)
        if not is_live:
            _end_abandoned(experiment, record, runs)
            if with_report and report.contenders and record.status in ("finished", "failed"):
                _replace_report(experiment, report_run(report))
            experiment.set_tag(f"tutti.mirrored.{record.id}", _stamp(record))

    def _add_points(self, run: RunContent, is_new: bool) -> dict[tuple[str, str], int]:
        """Returns how far it has read. MLflow ignores a point that it has, so a new process may start from the top."""
        points, read = {}, {}
        names = GREEDY if run.tags["kind"] == "train" else {}
        for key in run.curves:
            start = 0 if is_new else self._read.get((run.identity, key), 0)
            events, read[run.identity, key] = read_events(self._store.latest(key), start)
            for event in events:
                for curve, value in numbers("curves", event.get("metrics", {})).items():
                    points[curve, event["step"]] = Point(names.get(curve, curve), value, event["time"], event["step"])
        run.points = list(points.values())
        return read


def _end_abandoned(experiment: MlflowExperiment, record: RunRecord, runs: list[RunContent]) -> None:
    current = {run.identity for run in runs}
    for key, logged in experiment.runs.items():
        is_ours = logged.status == "RUNNING" and logged.tags.get(DRIVER) == record.id
        if is_ours and key not in current and not logged.is_deleted:
            experiment.set_status(logged, "KILLED")


def _replace_report(experiment: MlflowExperiment, run: RunContent) -> None:
    """An earlier report goes, with its plots, unless the user has given it a name."""
    reports = {key: one for key, one in experiment.runs.items() if one.tags.get("kind") == "report"}
    stamps = {one.tags.get("artifacts"): key for key, one in reports.items() if one.tags.get("latest") != "false"}
    run.identity = stamps.get(run.tags["artifacts"], run.identity)
    experiment.write(run)
    for key, logged in reports.items():
        if key != run.identity and not logged.is_deleted:
            experiment.set_tags(logged, {"latest": "false"})
            if logged.tags.get("mlflow.runName") == run.name:
                experiment.delete(logged)


def _stamp(record: RunRecord) -> str:
    return f"{record.status} {record.time} {LAYOUT}"
