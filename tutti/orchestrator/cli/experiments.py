"""`tutti run` and `plan`."""

from collections import Counter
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
    from tutti.orchestrator.planning.changed_sets import changed_sets
    from tutti.orchestrator.planning.plan import open_plan
    from tutti.orchestrator.planning.reasons import Reasons

    file, systems = file_and_systems(file, only, more)
    opened = open_plan(file, overrides, store, systems)
    opened.planner.data.check()
    reasons = Reasons(opened)
    steps = {step: reasons.verdict(step) for step in opened.steps()}
    width = min(48, max(len(step.label) for step in steps))
    for step, (verdict, reason) in steps.items():
        word = typer.style(f"{verdict:6}", fg="green" if verdict == "cached" else "yellow")
        typer.echo(f"{word}  {step.label:{width}}  {reason}".rstrip())
    for search in opened.open_searches():
        typer.echo(
            f"search  {search.variant.name:{width}}  {search.ended} of {search.settings.trials} trials have ended"
        )
    for name in opened.planner.undecided:
        if name not in {search.variant.group for search in opened.open_searches()}:
            typer.echo(f"later   {name:{width}}  waits for a search")
    for change in changed_sets(opened):
        typer.echo(f"note: {change}")
    counts = Counter(verdict for verdict, _ in steps.values())
    maybe = f"{counts['maybe']} that may run, " if counts["maybe"] else ""
    typer.echo(f"{counts['run']} to run, {maybe}{counts['cached']} cached")
