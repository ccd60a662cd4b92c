"""`tutti evaluate`: any toolkit's translations against their references."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.files import json_text
from tutti.jobs.metrics.table import METRICS, MetricName, metric_title
from tutti.orchestrator.cli.scoring import (
    LanguageOption,
    LowercaseOption,
    NeuralOption,
    TokenizeOption,
    metric_settings,
    neural_settings,
    warn_of_cuts,
    warn_of_mismatches,
    with_models,
)

if TYPE_CHECKING:
    from tutti.jobs.metrics.scoring import Scores
    from tutti.jobs.metrics.settings import MetricSettings


def evaluate(
    files: Annotated[list[Path], typer.Argument(metavar="HYP...", help="Translations in any format, or - for stdin.")],
    language: LanguageOption,
    reference: Annotated[
        list[Path] | None, typer.Option("--reference", "-r", metavar="REF", help="A reference. Repeat it for several.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option("--source", "-s", help="The source text, to count broken placeholders, tags and numbers."),
    ] = None,
    source_language: Annotated[str | None, typer.Option(help="How the source writes its numbers.")] = None,
    neural: NeuralOption = None,
    tokenize: TokenizeOption = "auto",
    lowercase: LowercaseOption = False,
    ter_case_sensitive: Annotated[bool, typer.Option("--ter-case-sensitive", help="Let case count in TER.")] = False,
    metric: Annotated[
        list[str] | None, typer.Option("--metric", "-m", help="Only this metric, such as bleu. Repeat it for several.")
    ] = None,
    resamples: Annotated[int, typer.Option(min=100, help="Resamples for the paired bootstrap.")] = 1000,
    sentences: Annotated[bool, typer.Option("--sentences", help="Print the scores of each sentence.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with one object for each file.")] = False,
) -> None:
    """Score translations by BLEU, TER, chrF, NIST and neural metrics, with significance against the first file."""
    from tutti.jobs.data.scored import read_scored
    from tutti.jobs.language import standard
    from tutti.jobs.metrics.scoring import bootstrap, score_systems

    settings = metric_settings(language, tokenize, lowercase, ter_case_sensitive)
    named = neural_settings(neural, source)
    names = _metric_names(metric, list(named), bool(reference))
    stdin = typer.get_binary_stream("stdin")
    given = [stdin if str(file) == "-" else file for file in files]
    outputs, targets, sources = read_scored(given, reference or (), settings.language, source)
    titles, systems = [output.name for output in outputs], [output.lines for output in outputs]
    references = [target.lines for target in targets]
    if references:
        warn_of_mismatches(titles, systems, references, settings)
    settings = with_models(settings, {name: each for name, each in named.items() if name in names})
    cuts = [
        _cut_segments(title, lines, references, sources, settings) for title, lines in zip(titles, systems, strict=True)
    ]
    scores = score_systems(systems, references, settings, names, sources)
    rows = [
        {"translations": title, "references": [target.name for target in targets], **each.summary(), **tests, **cut}
        for title, each, tests, cut in zip(titles, scores, bootstrap(scores, resamples), cuts, strict=True)
    ]
    if source:
        _add_broken(rows, sources, systems, source_language and standard(source_language), settings.language)
    if as_json:
        for row, each in zip(rows, scores, strict=True):
            row.setdefault("p_value", None)
            if sentences:
                row["sentences"] = {name: each.sentence(name).tolist() for name in names}
        typer.echo(json_text(rows))
    elif sentences:
        _print_sentences(titles, scores, names)
    else:
        _print_table(rows, names, resamples)
        _print_broken(rows)


def _metric_names(wanted: list[str] | None, neural: list[str], has_references: bool) -> list[MetricName]:
    known = [*METRICS, *neural]
    chosen = [name if name in known else name.lower() for name in wanted or (known if has_references else neural)]
    for name in chosen:
        if name not in known:
            fix = f"Name a neural one as --neural {name}=MODEL."
            raise InputError(f"There is no metric '{name}'. {suggestion(name, known)} {fix}")
    if not has_references and (not chosen or METRICS.keys() & chosen):
        raise InputError("Give a reference with --reference. Only a neural metric may do without one.")
    return [name for name in known if name in chosen]


def _cut_segments(
    title: str, lines: list[str], references: list[list[str]], sources: list[str], settings: "MetricSettings"
) -> dict[str, int]:
    from tutti.jobs.metrics.neural.metric import NeuralMetric

    return {
        f"{name}_cut": warn_of_cuts(
            name, model, NeuralMetric(model).segments(lines, references, None, sources)[0], title
        )
        for name, model in settings.neural.items()
    }


def _add_broken(
    rows: list[dict[str, Any]], sources: list[str], systems: list[list[str]], source_language: str | None, language: str
) -> None:
    from tutti.jobs.shipping.counts import count_broken

    for row, lines in zip(rows, systems, strict=True):
        counts = count_broken(sources, lines, source_language, language)
        row["broken"] = {title: count._asdict() for title, count in counts.items()}


def _print_broken(rows: list[dict[str, Any]]) -> None:
    if any(row.get("broken") for row in rows):
        typer.echo("\nLines with something broken, of those that hold its kind:")
        for row in rows:
            counts = (f"{title} {each['broken']:,} of {each['of']:,}" for title, each in row["broken"].items())
            typer.echo(f"{row['translations']}: {', '.join(counts) or 'none'}")


def _print_table(rows: list[dict[str, Any]], names: list[MetricName], resamples: int) -> None:
    from tutti.jobs.metrics.settings import SIGNIFICANT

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
    width = max(len(metric_title(name)) for name in names)
    for name in names:
        typer.echo(f"{metric_title(name):{width}}  {rows[0][f'{name}_signature']}")


def _print_sentences(titles: list[str], scores: "list[Scores]", names: list[MetricName]) -> None:
    typer.echo("\t".join(["file", "line", *names]))
    for title, each in zip(titles, scores, strict=True):
        for line, values in enumerate(zip(*map(each.sentence, names), strict=True), 1):
            typer.echo("\t".join([title, str(line), *(f"{value:.2f}" for value in values)]))
