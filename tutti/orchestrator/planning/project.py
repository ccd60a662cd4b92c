"""From the arguments of a command to its experiment, its store and its systems."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.jobs.settings import paths_in
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.experiment.file import ExperimentFile
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.planning.systems import UndecidedError
from tutti.orchestrator.store.steps import Store


def open_store(file: Path, store: Path | None) -> Store:
    return Store(store or file.parent / ".tutti")


def open_plan(file: Path, overrides: Sequence[str] | None, store: Path | None, only: Sequence[str] = ()) -> Plan:
    return Plan(ExperimentFile(Document.read(file, overrides or ())), open_store(file, store), only)


def system_spec(name: str, file: Path, overrides: Sequence[str] | None, store: Path | None) -> Any:
    """What `tutti translate` loads for a system that has been built."""
    plan = open_plan(file, overrides, store)
    unbuilt = InputError(f"'{name}' is not built yet. Build it with: tutti run {file} --only {name}")
    try:
        planned = plan.planner.find_one(name)
    except UndecidedError:
        raise unbuilt from None
    if (spec := planned.system.product.translator) is None:
        raise InputError(f"'{name}' cannot translate new text: it only scores, or it rests on `external` files.")
    if not all(plan.store.is_done(step.key) for step in filter(None, map(plan.planner.graph.step_of, paths_in(spec)))):
        raise unbuilt
    return spec
