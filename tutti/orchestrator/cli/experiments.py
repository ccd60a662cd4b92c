"""`tutti run`, `plan` and `gc`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.orchestrator.cli.options import (
    EXPERIMENTS,
    FileArgument,
    MoreOnly,
    Only,
    Overrides,
    StoreOption,
    file_and_systems,
)

if TYPE_CHECKING:
    from rich.console import Console

    from tutti.orchestrator.execution.run import Run


def run(
    file: FileArgument = EXPERIMENTS,
    more: MoreOnly = None,
    only: Only = None,
    overrides: Overrides = None,
    store: StoreOption = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join this Ray cluster, or `auto` for the one running here.")
    ] = None,
    cpus: Annotated[int | None, typer.Option(min=1, help="Cores to use, without --address. By default all.")] = None,
    autoscaler: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --address: a launcher file, whose node types may be started."),
    ] = None,
) -> None:
    """Run whatever is not yet in the store, then print the results."""
    from rich.console import Console

    from tutti.orchestrator.execution.autoscaling import possible_nodes
    from tutti.orchestrator.execution.run import Run
    from tutti.orchestrator.planning.plan import open_plan
    from tutti.orchestrator.reports.terminal import print_report
    from tutti.orchestrator.tracking.tracker import tracked

    if address and cpus:
        raise typer.BadParameter("A cluster has its own number of cores. Leave out --cpus or --address.")
    if autoscaler and not address:
        raise typer.BadParameter("Only a running cluster has an autoscaler. Add --address.")
    possible = possible_nodes(autoscaler) if autoscaler else []
    file, systems = file_and_systems(file, only, more)
    opened = open_plan(file, overrides, store, systems)
    opened.planner.data.check()
    opened.store.create()
    # Names and corpus text are text, never markup.
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with tracked(opened.store, None, lambda message: console.print(f"warning: {message}", style="yellow")) as track:
        running = Run(opened, console, track)
        record = running.execute(address, cpus, possible)
    print_report(opened.store, record, Console())
    if record.status == "failed":
        raise typer.Exit(_explain_failure(running, console))


def _explain_failure(running: "Run", console: "Console") -> int:
    """Returns the exit status."""
    planner, failures = running.plan.planner, running.failures
    for key, failure in failures.items():
        console.print(f"error: {planner.graph.steps[key].label} failed: {failure.message}", style="red")
        console.print(f"  log: {running.plan.store.log(key)}")
    for name, search in planner.searches.items():
        if search.has_ended and not search.winners():
            console.print(f"error: No trial of {name} completed. Change its `space`.", style="red")
    if planner.undecided:
        console.print(f"Not built, for want of a search's result: {', '.join(planner.undecided)}.")
    return 2 if failures and all(failure.cause == "input" for failure in failures.values()) else 1


def plan(
    file: FileArgument = EXPERIMENTS,
    more: MoreOnly = None,
    only: Only = None,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Check the file and its data, and list each step as cached or to run, and why."""
    from tutti.orchestrator.planning.plan import open_plan
    from tutti.orchestrator.planning.reasons import Reasons

    file, systems = file_and_systems(file, only, more)
    opened = open_plan(file, overrides, store, systems)
    opened.planner.data.check()
    reasons = Reasons(opened)
    steps = {step: reasons.why(step) for step in opened.steps()}
    width = min(48, max(len(step.label) for step in steps))
    for step, reason in steps.items():
        word = typer.style("run   ", fg="yellow") if reason else typer.style("cached", fg="green")
        typer.echo(f"{word}  {step.label:{width}}  {reason or ''}".rstrip())
    for search in opened.open_searches():
        typer.echo(
            f"search  {search.variant.name:{width}}  {search.ended} of {search.settings.trials} trials have ended"
        )
    for name in opened.planner.undecided:
        if name not in {search.variant.group for search in opened.open_searches()}:
            typer.echo(f"later   {name:{width}}  waits for a search")
    to_run = sum(map(bool, steps.values()))
    typer.echo(f"{to_run} to run, {len(steps) - to_run} cached")


def gc(
    file: FileArgument = EXPERIMENTS,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="RUN", help="Also delete this recorded run, and what only it uses.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Show, and on confirmation delete, what no experiment or recorded run refers to."""
    from collections import Counter
    from datetime import datetime

    from rich.filesize import decimal

    from tutti.jobs.errors import InputError
    from tutti.orchestrator.planning.plan import open_plan
    from tutti.orchestrator.planning.snapshot import record_of
    from tutti.orchestrator.store import garbage, records
    from tutti.orchestrator.store.steps import open_store

    opened = open_store(file, store)
    if not (opened.root / "store.json").exists():
        raise InputError("There is no store here.", opened.root)
    current = record_of(open_plan(file, overrides, store)) if file.exists() or not store else None
    found = garbage.find(opened, current, forget or ())
    recorded = records.load_all(opened)
    uses = Counter(key for record in recorded for key in record.steps)
    print("Recorded runs, with what --forget would free:")
    for record in recorded:
        own = [key for key in record.steps if uses[key] == 1 and not (current and key in current.steps)]
        freed = garbage.size(folder for key in own for folder in (opened.folder(key), opened.work(key)))
        changes = "".join(f" --set {override}" for override in record.overrides)
        when = datetime.fromtimestamp(record.time)
        print(f"  {record.id}  {when:%Y-%m-%d %H:%M}  {decimal(freed):>9}  {record.experiment}{changes}")
    if not found:
        print("Nothing to delete.")
        return
    print("Referred to by none that is kept:")
    for path in found:
        label = (opened.manifest(path.name) or {}).get("label", "")
        print(f"  {decimal(garbage.size([path])):>9}  {path.relative_to(opened.root)}  {label}".rstrip())
    if yes or typer.confirm(f"Delete these {decimal(garbage.size(found))}?", err=True):
        print(f"Freed {decimal(garbage.delete(opened, found, current, forget or ()))}.")
