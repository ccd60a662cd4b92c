"""`tutti run` and `plan`."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import typer

from tutti.orchestrator import api
from tutti.orchestrator.cli.options import (
    EXPERIMENTS,
    FileArgument,
    MoreOnly,
    Only,
    Overrides,
    StoreOption,
    file_and_systems,
)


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
    file, systems = file_and_systems(file, only, more)
    try:
        _show(
            api.run(file, set=overrides, only=systems, store=store, address=address, cpus=cpus, autoscaler=autoscaler)
        )
    except api.RunError as error:
        _show(error.results)
        typer.secho(f"error: {error}", fg="red", err=True)
        raise typer.Exit(2 if error.is_bad_input else 1) from None


def _show(results: api.Results) -> None:
    from rich.console import Console

    from tutti.orchestrator.reports.terminal import show

    show(results.report, Console())


def plan(
    file: FileArgument = EXPERIMENTS,
    more: MoreOnly = None,
    only: Only = None,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Check the file and its data, and list each step as cached or to run, and why."""
    from tutti.orchestrator.planning.changed_sets import changed_sets
    from tutti.orchestrator.planning.estimates import Estimates, spoken
    from tutti.orchestrator.planning.plan import open_plan
    from tutti.orchestrator.planning.reasons import Reasons

    file, systems = file_and_systems(file, only, more)
    opened = open_plan(file, overrides, store, systems)
    opened.planner.data.inputs.check()
    reasons = Reasons(opened)
    steps = {step: reasons.verdict(step) for step in opened.steps()}
    width = min(48, max(len(step.label) for step in steps))
    estimates, totals = Estimates(opened), defaultdict[str, float](float)
    for step, (verdict, reason) in steps.items():
        if verdict == "run" and (estimate := estimates.of(step)):
            totals[estimate[1]] += estimate[0]
            reason += f" (about {spoken(*estimate)})"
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
    if earlier := [step.group for step in steps if step.key in opened.planner.graph.format_1.ranks]:
        names = ", ".join(dict.fromkeys(earlier))
        typer.echo(f"note: An earlier version trained {names}, with weaker defaults. `rotary: true` trains one anew.")
    if totals:
        parts = (spoken(seconds, unit) for unit, seconds in totals.items())
        typer.echo(f"note: Training adds up to about {' and '.join(parts)}.")
    counts = Counter(verdict for verdict, _ in steps.values())
    maybe = f"{counts['maybe']} that may run, " if counts["maybe"] else ""
    typer.echo(f"{counts['run']} to run, {maybe}{counts['cached']} cached")
