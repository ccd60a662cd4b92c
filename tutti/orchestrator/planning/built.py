"""Finds what a run has built."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.jobs.settings import paths_in
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.systems import UndecidedError


def system_spec(name: str, file: Path, overrides: Sequence[str] | None, store: Path | None) -> Any:
    """What `tutti translate` loads for a system that has been built."""
    plan = open_plan(file, overrides, store)
    unbuilt = InputError(f"'{name}' is not built yet. Build it with: tutti run {file} --only {name}")
    try:
        planned = plan.planner.find_one(name)
    except UndecidedError:
        raise unbuilt from None
    if (spec := planned.product.translator) is None:
        raise InputError(f"'{name}' cannot translate new text: it only scores, or it rests on `external` files.")
    if not all(plan.store.is_done(step.key) for step in filter(None, map(plan.planner.graph.step_of, paths_in(spec)))):
        raise unbuilt
    return spec
