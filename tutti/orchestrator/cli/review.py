"""`tutti report`, `compare` and `ui`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.jobs.metrics.table import TunableName
from tutti.orchestrator.cli.options import (
    EXPERIMENTS,
    FileArgument,
    FileOption,
    Overrides,
    RunOption,
    StoreOption,
    open_built,
)

if TYPE_CHECKING:
    from tutti.orchestrator.reports.results import Report


def report(
    file: FileArgument = EXPERIMENTS,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, and the files behind it.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table in Markdown.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print the table in LaTeX.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Write one page with the table and plots.")] = None,
    trials: Annotated[bool, typer.Option("--trials", help="List every trial of a search, not only the best.")] = False,
    overrides: Overrides = None,
    store: StoreOption = None,
    run: RunOption = None,
) -> None:
    """Print the results, as far as the store has them."""
    import json

    from rich.console import Console

    from tutti.orchestrator.reports import json_report, markup, terminal
    from tutti.orchestrator.tracking.destination import run_ids

    if as_json + markdown + latex > 1:
        raise typer.BadParameter("Give only one of --json, --markdown and --latex.")
    found = _report(file, overrides, store, run)
    if html:
        _write_page(found, html, trials)
    if as_json:
        described = json_report.as_json(found, run_ids(found.steps.store, found.record))
        typer.echo(json.dumps(described, indent=1, ensure_ascii=False))
    elif markdown or latex:
        typer.echo((markup.as_markdown if markdown else markup.as_latex)(found, trials), nl=False)
    elif not html:
        terminal.show(found, Console(), trials)


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="The system to compare with.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The system that may be better.")],
    on: Annotated[str | None, typer.Option(metavar="SET", help="The set.", show_default="the first test set")] = None,
    metric: Annotated[TunableName, typer.Option(help="What judges a sentence.")] = "bleu",
    top: Annotated[int, typer.Option(min=0, help="How many gains to show, and how many losses.")] = 5,
    sheet: Annotated[Path | None, typer.Option(metavar="CSV", help="Write a blind sheet for people to judge.")] = None,
    size: Annotated[int, typer.Option(min=1, help="How many sentences the sheet has.")] = 100,
    tally: Annotated[
        list[Path] | None, typer.Option(metavar="CSV", help="Count a filled-in sheet. Repeat it for several judges.")
    ] = None,
    file: FileOption = EXPERIMENTS,
    overrides: Overrides = None,
    store: StoreOption = None,
    run: RunOption = None,
) -> None:
    """Compare two systems sentence by sentence, by a metric or by people."""
    from rich.console import Console

    from tutti.orchestrator.reports import human_evaluation
    from tutti.orchestrator.reports.comparison import Pair, find, print_comparison, shared_sets

    if sheet and tally:
        raise typer.BadParameter("Give --sheet to write a sheet, or --tally to count one.")
    found = _report(file, overrides, store, run)
    if tally:
        names = [on] if on else shared_sets(found, find(found, first), find(found, second))
        typer.echo("\n".join(human_evaluation.tally([Pair.of(found, first, second, name) for name in names], tally)))
    elif sheet:
        rows = human_evaluation.write_sheet(Pair.of(found, first, second, on), sheet, size)
        typer.echo(f"Wrote {rows:,} sentences to {sheet}. Once they are judged, count them with --tally.", err=True)
    else:
        print_comparison(found.steps.store, Pair.of(found, first, second, on), metric, top, Console())


def ui(
    file: FileArgument = EXPERIMENTS,
    host: Annotated[str, typer.Option(help="Where to listen. Whoever can reach it can change the runs.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, show_default="5000, or a free one")] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser, if this is a desktop.")] = True,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Serve MLflow's pages on this store, until Ctrl-C."""
    import os
    import sys

    from tutti.orchestrator.tracking.ui import serve

    def announce(address: str) -> None:
        typer.echo("MLflow has the runs at:", err=True)
        typer.echo(address)
        has_desktop = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
        if browser and has_desktop and sys.stdout.isatty():
            typer.launch(address)

    built = open_built(file, overrides, store)
    serve(built.store, built.experiment() if file.exists() or file != EXPERIMENTS else None, host, port, announce)


def _report(file: Path, overrides: list[str] | None, store: Path | None, run: str | None) -> "Report":
    from tutti.orchestrator.reports.results import Reporter

    built = open_built(file, overrides, store, run)
    return Reporter(built.store).report(built.record())


def _write_page(report: "Report", path: Path, all_trials: bool) -> None:
    from tutti.jobs.errors import InputError
    from tutti.orchestrator.reports.page import as_html
    from tutti.orchestrator.reports.plots import plots_of

    inputs = {report.record.file.resolve(), *(Path(name).resolve() for name in report.record.digests)}
    if path.resolve() in inputs or path.suffix in (".yaml", ".yml"):
        raise InputError(
            "The page would overwrite an input. --html takes the name of the page, such as report.html.", path
        )
    path.write_text(as_html(report, plots_of(report), all_trials), encoding="utf-8")
    typer.echo(f"Wrote {path}", err=True)
