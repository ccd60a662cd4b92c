"""`tutti report`, `compare` and `ui`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tutti.jobs.errors import InputError
from tutti.jobs.files import json_text
from tutti.orchestrator import api
from tutti.orchestrator.cli.options import EXPERIMENTS, FileArgument, FileOption, Overrides, RunOption, StoreOption

if TYPE_CHECKING:
    from tutti.orchestrator.reports.choice import Choice
    from tutti.orchestrator.reports.results import Report


def report(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE...", help="The experiments file, or several.", show_default=str(EXPERIMENTS)),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure, and the files behind it.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the table in Markdown.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print a table of the test scores in LaTeX.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print the table as CSV, unrounded.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write one page with the table, plots and sentences.")
    ] = None,
    plots: Annotated[Path | None, typer.Option(metavar="DIR", help="Write each plot as a PDF.")] = None,
    trials: Annotated[bool, typer.Option("--trials", help="List every trial of a search, with its settings.")] = False,
    rows: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these systems, in this order.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these columns, such as test/bleu,test/gain.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="NAME=TEXT", help="What to call a system, a set or a column.")
    ] = None,
    overrides: Overrides = None,
    store: StoreOption = None,
    run: RunOption = None,
) -> None:
    """Print the results, as far as the store has them."""
    from rich.console import Console

    from tutti.orchestrator.reports import json_report, markup, tabular, terminal
    from tutti.orchestrator.reports.choice import Choice, labelled
    from tutti.orchestrator.tracking.destination import run_ids

    if as_json + markdown + latex + csv > 1:
        raise typer.BadParameter("Give only one of --json, --markdown, --latex and --csv.")
    if as_json and (rows or columns or label):
        raise typer.BadParameter("--json has every figure under its own name. To choose among them, use --csv.")
    found = labelled(_report(files or [EXPERIMENTS], overrides, store, run), label or ())
    choice = Choice(rows or (), columns or (), trials)
    if html:
        _write_page(found, html, choice)
    if plots:
        _write_plots(found, plots)
    if as_json:
        ids = {
            prefix + name: run
            for prefix, part in found.experiments.items()
            for name, run in run_ids(part.steps.store, part.record).items()
        }
        typer.echo(json_text(json_report.as_json(found, ids)))
    elif markdown or latex or csv:
        rendered = markup.as_markdown if markdown else markup.as_latex if latex else tabular.as_csv
        typer.echo(rendered(found, choice), nl=False)
    elif not (html or plots):
        terminal.show(found, Console(), choice)


def compare(
    first: Annotated[str, typer.Argument(metavar="A", help="The system to compare with, or FILE.yaml:SYSTEM.")],
    second: Annotated[str, typer.Argument(metavar="B", help="The system that may be better.")],
    on: Annotated[str | None, typer.Option(metavar="SET", help="The set.", show_default="the first test set")] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What judges a sentence.", show_default="the one that ranks")
    ] = None,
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
    from tutti.orchestrator.reports.comparison import print_comparison
    from tutti.orchestrator.reports.pair import Pair, shared_sets

    if sheet and tally:
        raise typer.BadParameter("Give --sheet to write a sheet, or --tally to count one.")
    (first_file, first), (second_file, second) = _located(first, file), _located(second, file)
    paths = [first_file] if first_file.resolve() == second_file.resolve() else [first_file, second_file]
    found = _report(paths, overrides, store, run)
    prefixes = list(found.experiments)
    first, second = prefixes[0] + first, prefixes[-1] + second
    pair = Pair.of(found, first, second, on)
    if tally:
        names = [on] if on else shared_sets(pair.report, *pair.results)
        typer.echo("\n".join(human_evaluation.tally([Pair.of(found, first, second, name) for name in names], tally)))
    elif sheet:
        rows = human_evaluation.write_sheet(pair, sheet, size)
        typer.echo(f"Wrote {rows:,} sentences to {sheet}. Once they are judged, count them with --tally.", err=True)
    else:
        print_comparison(pair, metric or pair.report.metric_on(pair.set_name), top, Console())


def _located(system: str, usual: Path) -> tuple[Path, str]:
    """The file and the name in `FILE.yaml:NAME`."""
    found = re.fullmatch(r"([^=]+?\.ya?ml):(.+)", system)
    return (Path(found[1]), found[2]) if found else (usual, system)


def ui(
    file: FileArgument = EXPERIMENTS,
    host: Annotated[str, typer.Option(help="Where to listen. Whoever can reach it can change the runs.")] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, show_default="5000, or a free one")] = None,
    browser: Annotated[bool, typer.Option(help="Open a browser, if this is a desktop.")] = True,
    overrides: Overrides = None,
    store: StoreOption = None,
) -> None:
    """Serve MLflow's pages on this store, until Ctrl-C."""
    from tutti.orchestrator.tracking.ui import serve

    def announce(address: str) -> None:
        typer.echo("MLflow has the runs at:", err=True)
        typer.echo(address)
        has_desktop = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
        if browser and has_desktop and sys.stdout.isatty():
            typer.launch(address)

    built = api.open_built(file, overrides, store)
    try:
        experiment = built.experiment()
    except InputError:  # The store is enough, unless the file's name was mistyped.
        if not file.exists() and file != EXPERIMENTS:
            raise
        experiment = None
    serve(built.store, experiment, host, port, announce)


def _report(files: list[Path], overrides: list[str] | None, store: Path | None, run: str | None) -> "Report":
    from tutti.orchestrator.reports.joining import joined

    if run and len(files) > 1:
        raise typer.BadParameter("--run names a run of one experiment. Give it with one file.")
    return joined([api.results(file, set=overrides, store=store, run=run).report for file in files])


def _write_page(report: "Report", path: Path, choice: "Choice") -> None:
    from tutti.orchestrator.reports.page import as_html
    from tutti.orchestrator.reports.plots import plots_of

    records = [one.record for one in report.experiments.values()]
    inputs = {file.resolve() for record in records for file in (record.file, *map(Path, record.digests))}
    if path.resolve() in inputs or path.suffix in (".yaml", ".yml"):
        raise InputError(
            "The page would overwrite an input. --html takes the name of the page, such as report.html.", path
        )
    path.write_text(as_html(report, plots_of(report), choice), encoding="utf-8")
    typer.echo(f"Wrote {path}", err=True)


def _write_plots(report: "Report", folder: Path) -> None:
    from tutti.orchestrator.reports.plots import plots_of

    folder.mkdir(parents=True, exist_ok=True)
    for plot in (plots := plots_of(report)):
        path = folder / f"{plot.file_name}.pdf"
        path.write_bytes(plot.pdf())
        typer.echo(f"Wrote {path}", err=True)
    if not plots:
        typer.echo("There is nothing to plot yet: that takes two scored systems.", err=True)
