"""A report in sentences: what won, by how much, whether that is real, and what else the reader should know."""

from collections import Counter
from collections.abc import Iterator

from tutti.jobs.metrics.settings import SIGNIFICANT
from tutti.jobs.metrics.table import metric_title
from tutti.orchestrator.reports.results import DEV, Report, Result, own_steps
from tutti.orchestrator.reports.significance import REPORTED, Difference
from tutti.orchestrator.reports.table import duration
from tutti.orchestrator.store.records import point_text

MOST_NAMED = 5


def verdict(report: Report) -> list[str]:
    if (winner := report.winner) is None:
        return []
    is_partial = bool(report.record.undecided) or any(one.state != "finished" for one in report.contenders)
    role = ", the baseline" if winner.name == report.record.baseline else ""
    sentences = [f"Best on dev{' so far' if is_partial else ''}: {winner.name}{role}."]
    for name in report.test_sets or [DEV]:
        if (bleu := winner.score(name)) is not None:
            gain, step = winner.outputs[name].over_baseline, winner.outputs[name].over_parent
            sentences.append(f"On {name}: {bleu:.2f} BLEU" + (f", {_described(gain)}." if gain else "."))
            if step and step != gain:
                sentences[-1] += f" That is {_described(step)}."
    if not report.test_sets:
        sentences.append("That is the set that chose it: add a test set for a fair figure.")
    return sentences


def judgement(p_value: float) -> str:
    figure = "p < 0.001" if p_value < 0.0005 else f"p = {p_value:.3f}"
    return f"{'unlikely to be chance' if p_value < SIGNIFICANT else 'which may be chance'} ({figure})"


def _described(difference: Difference) -> str:
    gain = f"{difference.gain:+.2f} ±{difference.margin:.2f} over {difference.over}"
    return f"{gain}, {judgement(difference.p_value)}"


def notes(report: Report) -> list[str]:
    return [*_gaps(report), *_searches(report), *_cross_validated(report), *_data(report), *_step_notes(report)]


def signatures(report: Report) -> list[str]:
    """Sets differ in them only by their number of references."""
    outputs = [output for result in report.contenders for output in result.outputs.values() if output.scores]
    lines = (f"{metric_title(name)} {one.scores[f'{name}_signature']}" for name in REPORTED for one in outputs)
    return list(dict.fromkeys(lines))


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
    return point_text(result.system.point)


def _cross_validated(report: Report) -> Iterator[str]:
    for result in report.contenders:
        if (summary := result.summary).get("cross_validated") is not None:
            yield (
                f"{result.name} on {result.system.tuned_on}, in {metric_title(summary['metric'])}: "
                f"{summary['first']:.2f} before tuning, {summary['tuned']:.2f} tuned, "
                f"{summary['cross_validated']:.2f} cross-validated, {summary['oracle']:.2f} by the oracle."
            )


def _data(report: Report) -> Iterator[str]:
    for name, found in report.record.sets.items():
        seen, lines = report.overlap(name)
        if seen:
            yield f"{seen:,} of the {lines:,} lines of {name} are in the training data."
        if not found.references and report.winner and (output := report.winner.outputs.get(name)):
            yield f"{name} has no references. Its translations by {report.winner.name}: {output.translations}"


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
