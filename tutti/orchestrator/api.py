"""`tutti.run` and `tutti.results`, which the command line calls too. Each imports its machinery when it is called."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tutti.jobs.errors import InputError, JobError

if TYPE_CHECKING:
    import pandas

    from tutti.jobs.systems.system import System
    from tutti.orchestrator.execution.run import Run
    from tutti.orchestrator.planning.built import Built
    from tutti.orchestrator.reports.results import Report
    from tutti.orchestrator.store.records import RunRecord

Experiment = str | Path | Mapping[str, Any]
Changes = Mapping[str, Any] | Sequence[str] | None

DICTIONARY = Path("<dict>")
"""Stands for the file of an experiment that was given as a dictionary. Its paths start from the working directory."""


@dataclass(repr=False)
class Results:
    """An experiment's systems and their scores, as far as the store had them when they were first looked at."""

    built: "Built"
    ran: "RunRecord | None" = None

    @cached_property
    def report(self) -> "Report":
        from tutti.orchestrator.reports.reporter import Reporter

        return Reporter(self.built.store).report(self.ran or self.built.record())

    def table(self, trials: bool = False) -> "pandas.DataFrame":
        """A row for each system, best on dev first. With `trials`, for every trial of a search too."""
        from tutti.orchestrator.reports.choice import Choice
        from tutti.orchestrator.reports.tabular import as_frame

        return as_frame(self.report, Choice(all_trials=trials))

    def system(self, name: str) -> "System":
        """A built system, ready to translate."""
        from tutti.jobs.systems.system import System

        # The file may have been edited since the run, and the table is the run's.
        built = replace(self.built, run=self.ran.id) if self.ran and self.ran.find(name) else self.built
        return System(built.spec(name).load())

    def __repr__(self) -> str:
        from rich.console import Console

        from tutti.orchestrator.reports.terminal import show

        console = Console(force_jupyter=False, color_system=None)
        with console.capture() as captured:
            show(self.report, console)
        return captured.get()

    def _repr_html_(self) -> str:
        from tutti.orchestrator.reports.page import as_html_table

        return as_html_table(self.report)


class RunError(JobError):
    """Some steps failed. All else was built, and `results` has it."""

    def __init__(self, message: str, results: Results, is_bad_input: bool) -> None:
        super().__init__(message)
        self.results, self.is_bad_input = results, is_bad_input


def results(
    experiment: Experiment = "experiments.yaml",
    *,
    set: Changes = None,
    store: str | Path | None = None,
    run: str | None = None,
) -> Results:
    """Read the store, and run nothing. `run` names a recorded run, to be taken whatever the file says now."""
    found = Results(open_built(experiment, set, store, run))
    found.report  # noqa: B018  So that a fault is raised here, and not when a notebook shows the results.
    return found


def run(
    experiment: Experiment = "experiments.yaml",
    *,
    set: Changes = None,
    only: str | Sequence[str] = (),
    store: str | Path | None = None,
    address: str | None = None,
    cpus: int | None = None,
    autoscaler: str | Path | None = None,
) -> Results:
    """Run whatever is not yet in the store. The arguments are the options of `tutti run`."""
    from rich.console import Console

    from tutti.orchestrator.execution.autoscaling import possible_nodes
    from tutti.orchestrator.execution.run import Run
    from tutti.orchestrator.tracking.tracker import tracked

    if address and cpus:
        raise InputError("A cluster has its own number of cores. Leave out --cpus or --address.")
    if autoscaler and not address:
        raise InputError("Only a running cluster has an autoscaler. Add --address.")
    possible = possible_nodes(Path(autoscaler)) if autoscaler else []
    built = open_built(experiment, set, store)
    plan = built.plan([only] if isinstance(only, str) else only)
    plan.planner.data.inputs.check()
    plan.store.create()
    # Names and corpus text are text, never markup.
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with tracked(plan.store, None, lambda message: console.print(f"warning: {message}", style="yellow")) as track:
        running = Run(plan, console, track)
        record = running.execute(address, cpus, possible)
    found = Results(built, record)
    if record.status == "failed":
        causes = {failure.cause for failure in running.failures.values()}
        raise RunError("\n".join(_faults(running)), found, bool(causes) and causes <= {"input", "edited"})
    return found


def open_built(experiment: Experiment, changes: Changes, store: str | Path | None, run: str | None = None) -> "Built":
    from tutti.orchestrator.planning.built import Built
    from tutti.orchestrator.store.steps import open_store

    if isinstance(changes, Mapping):
        changes = [f"{key}={_as_yaml(value)}" for key, value in changes.items()]
    overrides = [changes] if isinstance(changes, str) else changes or ()
    if isinstance(experiment, Mapping):
        file, text = DICTIONARY.absolute(), _as_yaml(experiment).encode()
    else:
        file, text = Path(experiment), None
    return Built(file, overrides, open_store(file, Path(store) if store else None), _note, run, text)


def _note(message: str) -> None:
    print(f"note: {message}", file=sys.stderr)


def _as_yaml(value: Any) -> str:
    """JSON is YAML. Notebooks also pass paths, ranges and NumPy's numbers and arrays."""

    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        return list(item) if isinstance(item, range) else dict(item) if isinstance(item, Mapping) else str(item)

    return json.dumps(value, ensure_ascii=False, default=plain)


def _faults(running: "Run") -> list[str]:
    planner, store = running.plan.planner, running.plan.store
    lines = [
        f"{planner.graph.steps[key].label} failed: {failure.message}\n  log: {store.log(key)}"
        for key, failure in running.failures.items()
    ]
    fruitless = (name for name, search in planner.searches.items() if search.has_ended and not search.winners())
    lines += [f"No trial of {name} completed. Change its `space`." for name in fruitless]
    if planner.undecided:
        lines.append(f"Not built, for want of a search's result: {', '.join(planner.undecided)}.")
    return lines
