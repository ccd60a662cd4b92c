"""A report in sentences: what won, by how much, whether that is real, and what else the reader should know."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.jobs.metrics.table import metric_title
from tutti.orchestrator.reports.provenance import described, provenance
from tutti.orchestrator.reports.results import Output, Report, Result, own_steps
from tutti.orchestrator.reports.sets import DEV, ReportedSet
from tutti.orchestrator.reports.significance import Difference
from tutti.orchestrator.reports.table import duration
from tutti.orchestrator.store.records import RunRecord, point_text

MOST_NAMED = 5


def verdict(report: Report) -> list[str]:
    if (winner := report.winner) is None:
        parts = [f"{name}: {line}" for name, part in report.joined.items() for line in verdict(part)]
        return ["The experiments differ in their dev sets, so each has its own winner.", *parts] if parts else []
    records = [part.record for part in report.experiments.values()]
    scope = " so far" * report.is_open + " of the systems in this run" * any(map(is_partial, records))
    role = f", as the mean of {len(winner.seeds)} seeds" * bool(winner.seeds)
    role += ", the baseline" * (winner.name in report.baselines[:1])
    sentences = [f"Best on dev{scope}: {winner.name}{role}."]
    scored = [name for name in report.judged_sets if winner.score(name, report.metric_on(name)) is not None]
    sentences += (_on_set(report, winner, report.sets[name]) for name in scored if not report.sets[name].whole)
    if not report.test_sets:
        sentences.append("That is the set that chose it: add a test set for a fair figure.")
    return sentences


def is_partial(record: RunRecord) -> bool:
    """Whether `--only` left out some of the file's systems."""
    groups = {name.partition("/")[0] for name in (*record.systems, *record.undecided)}
    return bool(record.only) and (any("/" in name for name in record.only) or not groups.issuperset(record.names))


def _on_set(report: Report, winner: Result, whole: ReportedSet) -> str:
    """The fair figure comes first: that on the lines that the system has not met."""
    score = f"{winner.score(whole.name, report.metric_on(whole.name)):.2f}"
    parts = [found for found in report.sets.values() if found.whole == whole.name and found.name in winner.outputs]
    if parts:
        fair = f"On the {parts[0].lines:,} unseen lines of {whole.name}: {_scored(report, winner, parts[0].name)}"
        return f"{fair} On all {whole.lines:,}, with those that were seen, it scores {score}."
    if overlaps := _own_overlaps(report, winner, whole):
        places = " or ".join(overlaps)
        return f"On {whole.name}: no fair figure, since every line is also in {places}. It scores {score} there."
    return f"On {whole.name}: {_scored(report, winner, whole.name)}"


def _own_overlaps(report: Report, result: Result, whole: ReportedSet) -> dict[str, int]:
    """Experiments that share a test set may differ in their training data."""
    sets = report.experiment_of(result).sets.values()
    return next(one.overlaps for one in sets if (one.role, one.digest) == (whole.role, whole.digest))


def _scored(report: Report, result: Result, set_name: str) -> str:
    output, metric = result.outputs[set_name], report.metric_on(set_name)
    gain, step = output.over_baseline, output.over_parent
    text = f"{output.scores[metric]:.2f} {metric_title(metric)}"
    text += f" (σ {output.deviations[metric]:.2f})" if output.deviations else ""
    text += f", {_described(gain)}." if gain else "."
    text += f" That is {_described(step)}." if step and step != gain else ""
    return f"{text} {_unflattered(report, result, output)}" if metric in result.system.favours else text


def _unflattered(report: Report, result: Result, output: Output) -> str:
    """A warning, and the score in a metric that the system was not built to please."""
    favours, gain = result.system.favours, output.over_baseline
    text = f"It was tuned, selected or decoded with {' and '.join(map(metric_title, favours))}, which flatters it."
    if fair := next((name for name in report.metrics if name in output.scores and name not in favours), None):
        text += f" In {metric_title(fair)}: {output.scores[fair]:.2f}"
        text += f", {_described(replace(gain, metric=fair))}." if gain and fair in gain.gains else "."
    return text


def judgement(p_value: float) -> str:
    figure = "p < 0.001" if p_value < 0.0005 else f"p = {p_value:.3f}"
    return f"{'unlikely to be chance' if p_value < SIGNIFICANT else 'which may be chance'} ({figure})"


def _described(difference: Difference) -> str:
    gain = f"{difference.gain:+.2f} ±{difference.margin:.2f} over {difference.over}"
    return gain if difference.p_value is None else f"{gain}, {judgement(difference.p_value)}"


def notes(report: Report) -> list[str]:
    if report.joined:
        return [*_unlike(report), *(f"{name}: {note}" for name, part in report.joined.items() for note in notes(part))]
    return [*_gaps(report), *_searches(report), *_cross_validated(report), *_data(report), *_step_notes(report)]


def signatures(report: Report) -> list[str]:
    """Sets differ in them only by their number of references."""
    outputs = [output.scores for result in report.translators for output in result.outputs.values()]
    lines = (
        f"{metric_title(name)} {one[f'{name}_signature']}" for name in report.metrics for one in outputs if name in one
    )
    return list(dict.fromkeys(lines))


def origins(report: Report) -> list[str]:
    """For each experiment, what made its results and how to make them again."""
    lines = []
    for part in report.experiments.values():
        if made := described(provenance(part.steps, part.record.steps)):
            lines.append(f"Made by {made}.")
        if part.record.command:
            lines.append(f"To repeat the run: {part.record.command}")
    return lines


def _unlike(report: Report) -> Iterator[str]:
    names = Counter(name for part in report.joined.values() for name in part.scored_sets if not part.sets[name].whole)
    if split := [name for name, count in names.items() if count > 1 and name not in report.sets]:
        yield f"The experiments differ in the text or the scoring of {_listed(split)}, so those scores stand apart."


def _gaps(report: Report) -> Iterator[str]:
    results = [result for result in report.results.values() if not result.is_losing_trial]
    stopped: dict[str, list[str]] = {}
    for result in results:
        if result.failure:
            stopped.setdefault(result.failure, []).append(result.name)
    for failure, names in stopped.items():
        yield f"No result for {_listed(names)}, because a step failed. {failure}"
    waiting = [result.name for result in results if result.state in ("unfinished", "not run")]
    if waiting := waiting + report.record.undecided:
        yield f"Not finished: {_listed(waiting)}."


def _searches(report: Report) -> Iterator[str]:
    for name, trials in report.searches.items():
        states = Counter(result.system.trial.state for result in trials if result.system.trial)
        counts = ", ".join(f"{count} {state}" for state, count in states.items())
        spent = report.steps.compute({key for result in trials for key in own_steps(result.system)}).cpu_seconds
        text = f"{name}: {len(trials)} trials ({counts})" + (f" in {duration(spent)} of CPU." if spent else ".")
        best = report.best_trials.get(name)
        yield f"{text} The best is {best.name}, with {point(best)}." if best else text


def point(result: Result) -> str:
    """The settings that tell a member or a trial from the others of its group."""
    return point_text(result.system.point) if result.system.point or result.system.trial else ""


def _cross_validated(report: Report) -> Iterator[str]:
    for result in report.translators:
        if (summary := result.summary).get("cross_validated") is not None:
            yield (
                f"{result.name} on {result.system.tuned_on}, in {metric_title(summary['metric'])}: "
                f"{summary['first']:.2f} before tuning, {summary['tuned']:.2f} tuned, "
                f"{summary['cross_validated']:.2f} cross-validated, {summary['oracle']:.2f} by the oracle."
            )


def _data(report: Report) -> Iterator[str]:
    for name, found in report.sets.items():
        for other, count in found.overlaps.items():
            reason = ", which ranks the systems" if other == DEV else ""
            yield f"{count:,} of the {found.lines:,} lines of {name} are in {other}{reason}."
        winner = report.winner and report.ranked(report.winner.seeds or [report.winner])[0]
        if not found.references and winner and (output := winner.outputs.get(name)):
            yield f"{name} has no references. Its translations by {winner.name}: {output.translations}"


def _step_notes(report: Report) -> Iterator[str]:
    """A note that many steps make is given once."""
    losers = {key for result in report.results.values() if result.is_losing_trial for key in result.system.steps}
    losers -= {key for result in report.results.values() if not result.is_losing_trial for key in result.system.steps}
    authors: dict[str, dict[str, None]] = {}
    for key, step in report.record.steps.items():
        for note in report.steps.manifest(key).get("notes", ()) if key not in losers else ():
            authors.setdefault(note, {})[step.label.partition(": ")[0]] = None
    for note, names in authors.items():
        yield f"{_listed(list(names))}: {note}"


def _listed(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
