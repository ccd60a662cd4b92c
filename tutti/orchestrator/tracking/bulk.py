"""Adds new runs to the store's own database, many to a transaction.

MLflow's client spends five transactions and 30 ms on a run, which is more than a small step costs. The tests check that
it finds no difference between these runs and its own.
"""

import math
import sqlite3
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from tutti.orchestrator.tracking.runs import Point, WantedRun, milliseconds


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=20, uri=True)) as database, database:
        yield database


def insert(
    database: sqlite3.Connection, experiment: str, run_id: str, run: WantedRun, tags: Mapping[str, str], artifacts: Path
) -> None:
    end = None if run.status == "RUNNING" else milliseconds(run.end)
    database.execute(
        """INSERT INTO runs (run_uuid, experiment_id, name, user_id, status, start_time, end_time, artifact_uri,
                             lifecycle_stage, source_type, source_name, source_version, entry_point_name)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'active', 'UNKNOWN', '', '', '')""",
        (
            run_id,
            experiment,
            run.name,
            tags["mlflow.user"],
            run.status,
            milliseconds(run.start),
            end,
            artifacts.as_uri(),
        ),
    )
    for table, values in (("tags", tags), ("params", run.parameters())):
        rows = [(run_id, key, value) for key, value in values.items()]
        database.executemany(f"INSERT INTO {table} (run_uuid, key, value) VALUES (?, ?, ?)", rows)
    points = [*run.points, *(Point(key, value, None, 0) for key, value in run.metrics.items())]
    latest = {point.curve: point for point in sorted(points, key=lambda point: point.step)}
    for table, chosen in (("metrics", points), ("latest_metrics", latest.values())):
        database.executemany(
            f"INSERT INTO {table} (run_uuid, key, timestamp, step, value, is_nan) VALUES (?, ?, ?, ?, ?, ?)",
            [(run_id, point.curve, milliseconds(point.time), point.step, *_stored(point.value)) for point in chosen],
        )


def _stored(value: float) -> tuple[float, bool]:
    """As MLflow keeps the loss of a run that diverged."""
    return (0.0, True) if math.isnan(value) else (min(max(value, -sys.float_info.max), sys.float_info.max), False)
