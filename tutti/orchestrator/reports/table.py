"""The results table as cells of plain text. Each format lays out the same cells, and escapes them in its own way."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.jobs.metrics.table import lower_is_better, metric_title
from tutti.jobs.shipping.counts import TITLES as KINDS
from tutti.orchestrator.reports.choice import BROKEN, SETTINGS, USUAL, Choice, column_key, listed, named_systems
from tutti.orchestrator.reports.results import Output, Report, Result
from tutti.orchestrator.reports.significance import scored_metrics

TUNED, FAVOURED, REAL = "†", "‡", "*"
TUNED_LEGEND = f"{TUNED}: tuned on lines of this set, so optimistic."
FAVOURED_LEGEND = f"{FAVOURED}: tuned, selected or decoded with this metric, which flatters it."


@dataclass(frozen=True)
class Cell:
    text: str = ""
    value: Any = None
    """Unrounded."""
    mark: str = ""
    """Stands after the text, and must not push its digits out of line."""
    tone: str = ""
    """`better` or `worse`, for a significant difference."""
    deviation: float | None = None
    is_best: bool = False


@dataclass(frozen=True)
class Column:
    key: str
    """As `--columns` and the CSV name it."""
    group: str
    """The label of its set, if it belongs to one."""
    title: str
    cells: list[Cell]
    set_name: str = ""
    is_usual: bool = True

    @property
    def name(self) -> str:
        """Its key without the set."""
        return self.key.rpartition("/")[2]


@dataclass(frozen=True)
class Row:
    result: Result
    label: str
    is_winner: bool
    is_seed: bool
    """Whether it stands under its mean."""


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

    def panels(self, width: Callable[[list[Column]], int], room: int) -> list[list[list[Column]]]:
        """Its groups side by side, as far as they fit. The compute ends the first panel, whose set has the fewest."""
        groups = self.groups()
        panels = [[groups.pop("")] if "" in groups else []]
        for index, group in enumerate(groups.values()):
            if index and sum(map(width, [*panels[-1], group])) > room:
                panels.append([])
            panels[-1].append(group)
        return [sorted(panel, key=lambda group: not group[0].group) for panel in panels]


def results_table(report: Report, choice: Choice = USUAL) -> Table:
    rows = _rows(report, choice)
    results = [row.result for row in rows]
    columns = [*_setting_columns(report, results, choice)]
    for name in report.sets:
        columns += _set_columns(report, name, results, choice) if name in report.scored_sets else ()
        columns += _broken_columns(report, name, results, choice)
    columns += _other_columns(results, choice)
    if choice.columns:
        columns = _chosen_columns(report, columns, choice.columns)
    else:
        columns = [column for column in columns if column.is_usual and any(cell.text for cell in column.cells)]
    columns = [
        replace(one, title=report.labels.get(one.key, report.labels.get(one.name, one.title))) for one in columns
    ]
    groups = list(dict.fromkeys(column.group for column in columns))
    columns.sort(key=lambda column: groups.index(column.group))
    return Table(rows, columns, _legend(report, columns, choice))


def results_tables(report: Report, choice: Choice = USUAL) -> list[Table]:
    """The table, and one for the target-to-source systems if there are any and no rows or columns were chosen."""
    if report.reverse is None or choice.rows or choice.columns or choice.for_paper:
        return [results_table(report, choice)]
    reverse = results_table(replace(report.reverse, labels=report.labels), choice)
    arrow = "→".join(report.reverse.record.languages)
    columns = [replace(one, group=f"{one.group}, {arrow}") if one.set_name else one for one in reverse.columns]
    legend = [f"{arrow}: translations of each set's first reference, scored against its source."]
    return [results_table(report, choice), Table(reverse.rows, columns, legend)]


def _rows(report: Report, choice: Choice) -> list[Row]:
    if choice.rows:
        results = [one for name in listed(choice.rows, report.results) for one in named_systems(report, name)]
    else:
        losers = [one for one in report.results.values() if one.is_losing_trial and one.system.sets]
        results = report.ranked([*report.contenders, *(losers if choice.all_trials else ())])
        if choice.for_paper:
            results.sort(key=lambda one: (one.name not in report.baselines[:1], report.file_order[one.name]))
    rows, is_brief = [], choice.for_paper or bool(choice.rows)
    for result in {one.name: one for one in results}.values():
        search = result.system.trial.search if result.system.trial and result.system.trial.rank == 1 else ""
        usual = result.name
        if choice.for_paper and search and not choice.all_trials:
            usual = search
        elif result.seeds and not choice.for_paper:
            usual += f" ({len(result.seeds)} seeds)"
        label = report.labels.get(result.name, usual)
        rows.append(Row(result, label, result is report.winner, is_seed=False))
        rows += [Row(seed, report.label(seed.name), False, is_seed=True) for seed in result.seeds if not is_brief]
    return rows


def _chosen_columns(report: Report, columns: list[Column], keys: Sequence[str]) -> list[Column]:
    """By key. A set's name stands for its usual columns, and a metric's for its column on every test set."""
    known: dict[str, list[Column]] = {}
    for name in dict.fromkeys(column.set_name for column in columns if column.set_name):
        own = [column for column in columns if column.set_name == name]
        usual = [column for column in own if column.is_usual and any(cell.text for cell in column.cells)]
        known[name] = usual or [column for column in own if column.name in report.metrics]
        for column in own if name in report.judged_sets or report.sets[name].role == "test" else ():
            known.setdefault(column.name.removeprefix("unseen_"), []).append(column)
    known |= {column.key: [column] for column in columns}
    chosen: dict[str, Column] = {}
    for key in listed(keys, known):
        if key not in known:
            raise InputError(f"There is no column '{key}'. {suggestion(key, known)}", "--columns")
        chosen |= {column.key: column for column in known[key]}
    return list(chosen.values())


def _set_columns(report: Report, name: str, results: list[Result], choice: Choice) -> Iterator[Column]:
    outputs = [output if (output := result.outputs.get(name)) and output.scores else None for result in results]
    whole, main = report.sets[name].whole, report.metric_on(name)
    is_judged, is_full = name in report.judged_sets, not choice.for_paper

    def column(key: str, title: str, cell: Callable[[Output, Result], Cell], is_usual: bool) -> Column:
        cells = [cell(output, result) if output else Cell() for output, result in zip(outputs, results, strict=True)]
        return Column(column_key(report, name, key), _set_label(report, name), title, cells, name, is_usual)

    scored = (metric for output in outputs if output for metric in scored_metrics(output.scores))
    for metric in dict.fromkeys([main, *report.metrics, *scored]):
        is_usual = metric in report.metrics and (is_judged or is_full) and (metric == main or not whole)
        scores = column(metric, metric_title(metric), partial(_score, metric, choice.for_paper), is_usual)
        yield _with_best(scores, results, min if lower_is_better(metric) else max)
        is_tested = is_usual and is_judged and is_full and metric in report.tested_metrics(name)
        prefix = "" if metric == main else f"{metric}_"
        yield column(f"{metric}_margin", "", partial(_margin, metric), is_tested)
        yield column(f"{prefix}gain", "Gain", partial(_gain, metric, False), is_tested or (is_full and metric == main))
        yield column(f"{prefix}p_value", "p", partial(_p_value, metric), is_tested)
        if metric == main:
            yield column("parent_gain", "Parent", partial(_gain, metric, True), is_tested and not whole)


def _set_label(report: Report, name: str) -> str:
    whole = report.sets[name].whole
    return report.labels.get(name) or (name.replace(whole, report.label(whole), 1) if whole else name)


def _score(metric: str, shows_significance: bool, output: Output, result: Result) -> Cell:
    if (value := output.scores.get(metric)) is None:
        return Cell()
    is_real = shows_significance and output.over_baseline and output.over_baseline.verdict(metric)
    mark = (TUNED if output.is_tuned else REAL if is_real else "") + FAVOURED * (metric in result.system.favours)
    return Cell(f"{value:.2f}", value, mark, deviation=output.deviations.get(metric))


def _margin(metric: str, output: Output, _: Result) -> Cell:
    value = output.scores.get(f"{metric}_margin")
    return Cell() if value is None else Cell(f"±{value:.2f}", value)


def _gain(metric: str, is_over_parent: bool, output: Output, _: Result) -> Cell:
    difference = output.over_parent if is_over_parent else output.over_baseline
    if difference is None or (value := difference.gains.get(metric)) is None:
        return Cell()
    tone = "" if output.is_tuned else difference.verdict(metric)
    return Cell(f"{value:+.2f}", value, REAL if tone else "", tone)


def _p_value(metric: str, output: Output, _: Result) -> Cell:
    value = output.over_baseline and output.over_baseline.p_values.get(metric)
    return Cell() if value is None else Cell(f"{value:.3f}", value)


def _broken_columns(report: Report, name: str, results: list[Result], choice: Choice) -> Iterator[Column]:
    counts = [output.broken if (output := result.outputs.get(name)) else None for result in results]
    group = f"broken in {_set_label(report, name)}"
    for kind in KINDS.values():
        if any(one and kind in one for one in counts):
            cells = [Cell() if one is None else _count(*one.get(kind, (0, 0))) for one in counts]
            yield Column(column_key(report, name, f"{BROKEN}{kind}"), group, kind, cells, name, not choice.for_paper)


def _count(broken: float, held: float) -> Cell:
    """A mean over seeds has fractions."""
    return Cell(f"{round(broken, 1):g}/{held:.0f}", broken)


def _with_best(column: Column, results: list[Result], best: Callable[[list[float]], float]) -> Column:
    """As the figures are shown, so that equal ones share it. A seed does not compete with its own mean."""
    names = {result.name for result in results}
    shown = {row: float(cell.text) for row, cell in enumerate(column.cells) if cell.text}
    shown = {row: value for row, value in shown.items() if results[row].mean not in names}
    top = best(list(shown.values())) if len(shown) > 1 else None
    cells = [
        replace(cell, is_best=True) if shown.get(row, "") == top else cell for row, cell in enumerate(column.cells)
    ]
    return replace(column, cells=cells)


def _other_columns(results: list[Result], choice: Choice) -> Iterator[Column]:
    for key, title in (("cpu_seconds", "CPU"), ("gpu_seconds", "GPU")):
        spent = (getattr(result.compute, key) for result in results)
        cells = [Cell(duration(seconds) if seconds else "", seconds) for seconds in spent]
        yield Column(key, "", title, cells, is_usual=not choice.for_paper)
    yield Column("kind", "", "Kind", [Cell(one.system.kind, one.system.kind) for one in results], is_usual=False)
    yield Column(
        "state", "", "State", [Cell("" if one.state == "finished" else one.state, one.state) for one in results]
    )


def _setting_columns(report: Report, results: list[Result], choice: Choice) -> Iterator[Column]:
    points: dict[str, dict[str, None]] = {}
    for result in report.results.values():
        points.setdefault(result.system.group, {}).update(dict.fromkeys(result.system.point))
    searched = {key for trials in report.searches.values() for key in points[trials[0].system.group]}
    for key in dict.fromkeys(key for keys in points.values() for key in keys):
        cells = [_setting(one, key) if key in points[one.system.group] else Cell() for one in results]
        yield Column(f"{SETTINGS}/{key}", SETTINGS, key, cells, is_usual=choice.all_trials and key in searched)


def _setting(result: Result, key: str) -> Cell:
    """A search's first trial has no point of its own: it takes the defaults."""
    settings: Any = {} if result.seeds else result.system.settings
    default = reduce(lambda inner, part: inner.get(part) if isinstance(inner, dict) else None, key.split("."), settings)
    if (value := result.system.point.get(key, default)) is None:
        return Cell()
    value = json.dumps(value, ensure_ascii=False) if isinstance(value, list | tuple | dict) else value
    return Cell(f"{value:.3g}" if isinstance(value, float) else str(value), value)


def duration(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 100 * 3600), ("h", 3600, 100 * 60), ("m", 60, 100)):
        if seconds >= least:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.0f}s" if seconds >= 1 else "<1s"


def _legend(report: Report, columns: list[Column], choice: Choice) -> list[str]:
    """Only for what the table shows."""
    title, names = metric_title(report.metric), {column.name.removeprefix("unseen_") for column in columns}
    cells = [cell for column in columns for cell in column.cells]
    marks, has_seeds = "".join({cell.mark for cell in cells}), any(cell.deviation is not None for cell in cells)
    sets = list(dict.fromkeys(column.set_name for column in columns if column.set_name))
    over = {name: report.label(found.name) for name in sets if (found := report.baseline(name))}
    baseline = ", and ".join(
        name + (f" on {', '.join(key for key in over if over[key] == name)}" if len(set(over.values())) > 1 else "")
        for name in dict.fromkeys(over.values())
    )
    gains = [column for column in columns if column.name.endswith("gain")]
    is_one_metric = {report.metric_on(column.set_name) for column in gains} == {report.metric}
    is_one_metric &= all(column.name.removeprefix("unseen_") in ("gain", "parent_gain") for column in gains)
    measure = title if is_one_metric else "in the metric to its left,"
    test = "paired bootstrap" + (" of sentences and seeds" if has_seeds else "")
    counts = " or ".join(map(str, sorted({len(mean.seeds) for mean in report.means.values()})))
    entries = {
        f"Ranked by {title} on dev.": report.winner is not None and not (choice.for_paper or choice.rows),
        f"Gain: {measure} over {baseline}.": bool(baseline) and any("parent_" not in one.name for one in gains),
        "Parent: the gain over the system that it builds on, or an ensemble's best member.": "parent_gain" in names,
        "±: 95% interval.": any(name.endswith("_margin") for name in names),
        f"p: {test}; {REAL} is p < {SIGNIFICANT}.": not choice.for_paper and ("p_value" in names or REAL in marks),
        "Bold is best in its column.": choice.for_paper and any(cell.is_best for cell in cells),
        f"{REAL}: differs from {baseline} ({test}, p < {SIGNIFICANT}).": choice.for_paper and REAL in marks,
        TUNED_LEGEND: TUNED in marks,
        FAVOURED_LEGEND: FAVOURED in marks,
        "Broken: lines that lose, change or invent one, of the lines that hold one.": any(BROKEN in n for n in names),
        f"Mean ± standard deviation over {counts} seeds.": has_seeds and choice.for_paper,
        "Seeds: their mean, and their standard deviation σ.": has_seeds and not choice.for_paper,
        "Unseen: the lines that are not in the training data, dev or tune.": any(report.sets[n].whole for n in sets),
        "CPU: core time, with all that the system rests on.": "cpu_seconds" in names,
    }
    return [text for text, is_needed in entries.items() if is_needed]
