"""`tutti tune --track`: a tuning on another toolkit's lists, as a run of the experiment `tuning`."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tutti.jobs.files import checksum
from tutti.orchestrator.store.steps import Store
from tutti.orchestrator.tracking.content import Point, RunContent, numbers, write_files
from tutti.orchestrator.tracking.destination import Destination, identity
from tutti.orchestrator.tracking.mirror import Mirror

TUNING = "tuning"


def track_tuning(
    root: Path, name: str, settings: Mapping[str, Any], summary: Mapping[str, Any], artifacts: Sequence[Path]
) -> str:
    """Returns the id of the run, which is the same for the same settings and result. `root` is the store's folder."""
    store = Store(root)
    store.create()
    key = identity(name, settings, [checksum(path) for path in artifacts])
    run = RunContent(
        key,
        name,
        "FINISHED",
        settings=settings,
        origin={"code_version": version("tutti-mt")},
        tags={"kind": "tune", "artifacts": key},
        metrics=numbers("summary", summary),
        artifacts=partial(write_files, {path.name: path for path in artifacts}),
    )
    curves = {"curves/trial": summary.get("trials", ()), "curves/kth_best": summary.get("kth_best", ())}
    run.points = [
        Point(curve, score, None, step) for curve, scores in curves.items() for step, score in enumerate(scores, 1)
    ]
    mirror = Mirror(Destination.of(store))
    with mirror.writing():
        experiment = mirror.experiment(TUNING)
        if key not in experiment.runs or experiment.runs[key].status != run.status:
            experiment.write(run)
        return experiment.runs[key].id
