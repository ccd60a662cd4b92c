"""Who is compared with whom: each system with the baseline and with what it builds on, and means with means."""

from dataclasses import replace

from tutti.orchestrator.reports.results import Report, Result
from tutti.orchestrator.reports.seeds import pairing
from tutti.orchestrator.reports.significance import Bootstrap, Difference


def add_gains(report: Report, bootstrap: Bootstrap) -> None:
    for result in (*report.results.values(), *report.means.values()):
        result.parent = _parent(report, result)
    for set_name in report.scored_sets:
        results = [one for one in (*report.translators, *report.means.values()) if set_name in one.outputs]
        bootstrap.resample(each for result in results for each in result.outputs[set_name].statistics)
        baseline, metric = report.baseline(set_name), report.metric_on(set_name)
        for result in results:
            output = result.outputs[set_name]
            if output.scores and f"{metric}_margin" not in output.scores:
                margins = bootstrap.margins(output.statistics)
                output.scores = output.scores | {f"{name}_margin": value for name, value in margins.items()}
            # One seed is not set against a mean, where its luck would pass for a gain.
            rival = None if baseline and baseline.seeds and result.mean else baseline
            parent = report[result.parent] if result.parent else None
            output.over_baseline = difference(report, bootstrap, set_name, result, rival, metric)
            output.over_parent = difference(report, bootstrap, set_name, result, parent, metric)


def difference(
    report: Report, bootstrap: Bootstrap, set_name: str, result: Result, other: Result | None, metric: str
) -> Difference | None:
    """None unless both are scored on the set and neither is a part of the other."""
    if other is None or other.name in (result.name, result.mean) or other.mean == result.name:
        return None
    ours, theirs = result.outputs.get(set_name), other.outputs.get(set_name)
    if not (ours and ours.statistics and theirs and theirs.statistics):
        return None
    bootstrap.resample((*ours.statistics, *theirs.statistics))
    places = pairing(report, result, other)
    statistics = tuple(theirs.statistics[place] for place in places) if places else theirs.statistics
    found = bootstrap.difference(ours.statistics, statistics, bool(places), other.name, metric)
    if found and report.sets[set_name].role == "test" and (ours.is_tuned or theirs.is_tuned):
        return replace(found, p_values={})
    return found


def _parent(report: Report, result: Result) -> str | None:
    """The system that it sets out to improve. An ensemble has to beat its best member."""
    if result.seeds:
        parents = {seed.parent for seed in result.seeds}
        if len(parents) > 1:
            parents = {report.results[name].mean if name else None for name in parents}
        return parents.pop() if len(parents) == 1 else None
    names = result.system.parents if result.system.kind == "ensemble" else result.system.parents[:1]
    ranked = report.ranked(report.results[name] for name in names if name in report.results)
    return next((parent.name for parent in ranked if parent.system.sets), None)
