"""`tutti evaluate`: any toolkit's translations against their references."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutti.orchestrator.cli.scoring import (
    LanguageOption,
    LowercaseOption,
    ReferenceOption,
    TokenizeOption,
    metric_settings,
    warn_of_mismatches,
)

if TYPE_CHECKING:
    from tutti.jobs.metrics.scoring import Scores
    from tutti.jobs.metrics.table import MetricName


def evaluate(
    files: Annotated[list[Path], typer.Argument(metavar="HYP...", help="Translations in any format, or - for stdin.")],
    reference: ReferenceOption,
    language: LanguageOption,
    tokenize: TokenizeOption = "auto",
    lowercase: LowercaseOption = False,
    ter_case_sensitive: Annotated[bool, typer.Option("--ter-case-sensitive", help="Let case count in TER.")] = False,
    metric: Annotated[
        list[str] | None, typer.Option("--metric", "-m", help="Only bleu, ter, chrf or nist. Repeat it for several.")
    ] = None,
    resamples: Annotated[int, typer.Option(min=100, help="Resamples for the paired bootstrap.")] = 1000,
    sentences: Annotated[bool, typer.Option("--sentences", help="Print the scores of each sentence.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with one object for each file.")] = False,
) -> None:
    """Score translations by BLEU, TER, chrF and NIST, with significance against the first file."""
    import json

    from tutti.jobs.data.scored import read_scored
    from tutti.jobs.metrics.scoring import bootstrap, score_systems

    settings = metric_settings(language, tokenize, lowercase, ter_case_sensitive)
    names = _metric_names(metric)
    stdin = typer.get_binary_stream("stdin")
    given = [stdin if str(file) == "-" else file for file in files]
    outputs, targets = read_scored(given, reference, settings.language)
    titles, systems = [output.name for output in outputs], [output.lines for output in outputs]
    references = [target.lines for target in targets]
    warn_of_mismatches(titles, systems, references, settings)
    scores = score_systems(systems, references, settings, names)
    rows = [
        {"translations": title, "references": [target.name for target in targets], **each.summary(), **tests}
        for title, each, tests in zip(titles, scores, bootstrap(scores, resamples), strict=True)
    ]
    if as_json:
        for row, each in zip(rows, scores, strict=True):
            row.setdefault("p_value", None)
            if sentences:
                row["sentences"] = {name: each.sentence(name).tolist() for name in names}
        typer.echo(json.dumps(rows, indent=1, ensure_ascii=False))
    elif sentences:
        _print_sentences(titles, scores, names)
    else:
        _print_table(rows, names, resamples)


def _metric_names(wanted: list[str] | None) -> "list[MetricName]":
    from tutti.jobs.errors import InputError, suggestion
    from tutti.jobs.metrics.table import METRICS

    chosen = [name.lower() for name in wanted or METRICS]
    for name in chosen:
        if name not in METRICS:
            raise InputError(f"There is no metric '{name}'. {suggestion(name, METRICS)}")
    return [name for name in METRICS if name in chosen]


def _print_table(rows: list[dict[str, Any]], names: "list[MetricName]", resamples: int) -> None:
    from tutti.jobs.metrics.settings import SIGNIFICANT
    from tutti.jobs.metrics.table import metric_title

    def cell(row: dict[str, Any], name: str) -> str:
        text = f"{row[name]:6.2f} ±{row[f'{name}_margin']:.2f}"
        if (p_value := row.get(f"{name}_p_value")) is None:
            return text
        return f"{text} p={p_value:.3f}{'*' if p_value < SIGNIFICANT else ''}"

    table = [["", *(f"{metric_title(name):>6}" for name in names)]]
    table += [[row["translations"], *(cell(row, name) for name in names)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        typer.echo("  ".join(map(str.ljust, line, widths)).rstrip())
    legend = f" * is p < {SIGNIFICANT} against the first file." if len(rows) > 1 else ""
    typer.echo(f"\n± is the 95% interval of {resamples:,} bootstrap resamples.{legend}")
    for name in names:
        typer.echo(f"{metric_title(name):4}  {rows[0][f'{name}_signature']}")


def _print_sentences(titles: list[str], scores: "list[Scores]", names: "list[MetricName]") -> None:
    typer.echo("\t".join(["file", "line", *names]))
    for title, each in zip(titles, scores, strict=True):
        for line, values in enumerate(zip(*map(each.sentence, names), strict=True), 1):
            typer.echo("\t".join([title, str(line), *(f"{value:.2f}" for value in values)]))
