"""The results table as cells of plain text. Each format lays out the same cells, and escapes them in its own way."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.orchestrator.reports.results import DEV, Output, Report, Result
from tutti.orchestrator.reports.seeds import Seeds, seed_groups
from tutti.orchestrator.reports.significance import Difference
from tutti.orchestrator.reports.steps import Compute

TUNED, REAL = "†", "*"


@dataclass(frozen=True)
class Cell:
    text: str = ""
    mark: str = ""
    """Stands after the text, and must not push its digits out of line."""
    tone: str = ""
    """`better` or `worse`, for a significant difference."""


@dataclass(frozen=True)
class Column:
    group: str
    """The set, if it belongs to one."""
    title: str
    cells: list[Cell]


@dataclass(frozen=True)
class Row:
    name: str
    is_winner: bool = False
    starts_section: bool = False


@dataclass(frozen=True)
class Table:
    rows: list[Row]
    columns: list[Column]
    legend: list[str]

    def groups(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(column.group, []).append(column)
        return groups


def results_table(report: Report, all_trials: bool = False) -> Table:
    results = [one for one in report.results.values() if one.system.sets] if all_trials else report.contenders
    seeds = seed_groups(report)
    rows = [Row(result.name, is_winner=result is report.winner) for result in results]
    rows += [Row(f"{one.name} ({len(one.members)} seeds)", starts_section=one is seeds[0]) for one in seeds]
    columns = [column for name in report.scored_sets for column in _set_columns(report, name, results, seeds)]
    for title, seconds in (("CPU", lambda spent: spent.cpu_seconds), ("GPU", lambda spent: spent.gpu_seconds)):
        columns.append(_compute_column(title, seconds, results, seeds))
    states = [Cell("" if result.state == "finished" else result.state) for result in results]
    columns.append(Column("", "State", states + [Cell()] * len(seeds)))
    columns = [column for column in columns if any(cell.text for cell in column.cells)]
    return Table(rows, columns, _legend(report, columns, bool(seeds)))


def _set_columns(report: Report, name: str, results: list[Result], seeds: list[Seeds]) -> list[Column]:
    """Dev ranks the systems, but the evidence for a gain comes from the test sets, unless there are none."""
    outputs = [output if (output := result.outputs.get(name)) and output.scores else None for result in results]
    baseline = report.results.get(report.record.baseline or "")
    base = baseline.score(name) if baseline else None

    def column(title: str, cell: Callable[[Output], Cell], of_seeds: Callable[[Seeds], str] = lambda _: "") -> Column:
        cells = [cell(output) if output else Cell() for output in outputs]
        return Column(name, title, cells + [Cell(of_seeds(one) if one.scores(name) else "") for one in seeds])

    def score(title: str, metric: str) -> Column:
        return column(
            title,
            lambda output: Cell(f"{output.scores[metric]:.2f}", TUNED if output.is_tuned and metric == "bleu" else ""),
            lambda one: f"{one.mean(name, metric):.2f}",
        )

    def mean_gain(one: Seeds) -> str:
        return "" if base is None else f"{fmean(one.scores(name)) - base:+.2f}"

    def spread(one: Seeds) -> str:
        return f"σ{one.deviation(name):.2f}"

    is_judged = name in (report.test_sets or [DEV])
    columns = [
        score("BLEU", "bleu"),
        column("", lambda output: Cell(f"±{output.scores['bleu_margin']:.2f}" if is_judged else ""), spread),
        column("Gain", lambda output: _gain(output.over_baseline), mean_gain),
    ]
    if is_judged:
        columns.append(column("p", lambda one: Cell(f"{one.over_baseline.p_value:.3f}" if one.over_baseline else "")))
        columns.append(column("Parent", lambda output: _gain(output.over_parent)))
    unseen = column("Unseen", lambda output: Cell(f"{output.unseen['bleu']:.2f}" if output.unseen else ""))
    return [*columns, score("TER", "ter"), score("chrF", "chrf"), unseen]


def _gain(difference: Difference | None) -> Cell:
    if difference is None:
        return Cell()
    if not difference.is_significant:
        return Cell(f"{difference.gain:+.2f}")
    return Cell(f"{difference.gain:+.2f}", REAL, "better" if difference.gain > 0 else "worse")


def _compute_column(
    title: str, seconds: Callable[[Compute], float], results: list[Result], seeds: list[Seeds]
) -> Column:
    spent = [seconds(result.compute) for result in results]
    spent += [fmean(seconds(member.compute) for member in one.members) for one in seeds]
    return Column("", title, [Cell(duration(value) if value else "") for value in spent])


def duration(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 100 * 3600), ("h", 3600, 100 * 60), ("m", 60, 100)):
        if seconds >= least:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.0f}s" if seconds >= 1 else "<1s"


def _legend(report: Report, columns: list[Column], has_seeds: bool) -> list[str]:
    """Only for what the table shows."""
    titles = {column.title for column in columns}
    signs = {cell.mark or cell.text[:1] for column in columns for cell in column.cells}
    entries = {
        "Ranked by BLEU on dev.": report.winner is not None,
        f"Gain: BLEU over {report.record.baseline}.": "Gain" in titles,
        "Parent: BLEU over the system that it builds on, or over an ensemble's best member.": "Parent" in titles,
        "±: 95% interval.": "±" in signs,
        f"p: paired bootstrap of the gain; {REAL} is p < {SIGNIFICANT}.": "p" in titles or REAL in signs,
        f"{TUNED}: tuned on this set, so optimistic.": TUNED in signs,
        "Seeds: their mean, and the standard deviation σ.": has_seeds,
        "Unseen: BLEU on the lines that are not in the training data.": "Unseen" in titles,
        "CPU: core time, with all that the system rests on.": "CPU" in titles,
    }
    return [text for text, is_needed in entries.items() if is_needed]
