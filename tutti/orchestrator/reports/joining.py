"""Several experiments as one report. Two sets share a column only where their text and their scoring are the same."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tutti.jobs.errors import InputError
from tutti.jobs.metrics.table import METRICS
from tutti.orchestrator.reports.gains import add_gains
from tutti.orchestrator.reports.results import Report, Result
from tutti.orchestrator.reports.sets import DEV, ReportedSet, unseen_name
from tutti.orchestrator.reports.significance import Bootstrap, scored_metrics


def joined(reports: Sequence[Report]) -> Report:
    """Each system is called `EXPERIMENT:SYSTEM`."""
    return reports[0] if len(reports) == 1 else _joined(dict(zip(experiment_names(reports), reports, strict=True)))


def experiment_names(reports: Sequence[Report]) -> list[str]:
    """Their own names, or else what tells their files apart."""
    files = [report.record.file for report in reports]
    for names in (
        [report.record.experiment for report in reports],
        [file.stem for file in files],
        [file.resolve().parent.name for file in files],
        [str(file.resolve().with_suffix("")) for file in files],
    ):
        if len(set(names)) == len(names):
            return names
    raise InputError("Give each experiments file once.")


def _joined(reports: Mapping[str, Report]) -> Report:
    _check_neural_names(reports)
    first, (sets, set_names) = next(iter(reports.values())), _shared_sets(reports)
    whole = Report(first.record, first.steps, sets, {}, joined=dict(reports))
    results: dict[str, Result] = {}
    for experiment, report in reports.items():
        for result in (*report.results.values(), *report.means.values()):
            copy = _renamed(result, f"{experiment}:", set_names[experiment], results)
            (whole.means if copy.seeds else results)[copy.name] = copy
        whole.baselines += [f"{experiment}:{name}" for name in report.baselines]
    whole.results = {result.name: result for result in whole.ranked(results.values())}
    add_gains(whole, Bootstrap())
    if reverse := {experiment: report.reverse for experiment, report in reports.items() if report.reverse}:
        whole.reverse = _joined(reverse)
    return whole


def _check_neural_names(reports: Mapping[str, Report]) -> None:
    """Their scores would share a column. A signature names the model after the number of references."""
    seen: dict[str, tuple[str, str]] = {}
    for experiment, report in reports.items():
        for output in (output for result in report.translators for output in result.outputs.values()):
            for name in set(scored_metrics(output.scores)) - METRICS.keys():
                model = output.scores[f"{name}_signature"].partition("|")[2]
                other, theirs = seen.setdefault(name, (experiment, model))
                if theirs != model:
                    raise InputError(f"'{name}' is one metric in {other} and another in {experiment}. Rename one.")


def _shared_sets(reports: Mapping[str, Report]) -> tuple[dict[str, ReportedSet], dict[str, dict[str, str]]]:
    """The distinct sets, and what each experiment's are now called."""
    owners: dict[tuple[str, str], list[tuple[str, ReportedSet]]] = defaultdict(list)
    for experiment, report in reports.items():
        for found in report.sets.values():
            owners[found.role, found.digest or f"{experiment}:{found.name}"].append((experiment, found))
    firsts = [same[0][1].name for same in owners.values()]
    sets: dict[str, ReportedSet] = {}
    names: dict[str, dict[str, str]] = defaultdict(dict)
    for same in owners.values():
        (experiment, found), sharing = same[0], list(dict.fromkeys(one for one, _ in same))
        whole = names[experiment][found.whole] if found.whole else None
        name = unseen_name(whole) if whole else found.name
        # Only a dev that all share can rank them.
        is_ambiguous = firsts.count(found.name) > 1 or (name == DEV and len(sharing) < len(reports))
        if is_ambiguous and (whole in (None, found.whole) or name in sets):
            name += f" ({', '.join(sharing)})"
        sets[name] = replace(found, name=name, whole=whole)
        for one, theirs in same:
            names[one][theirs.name] = name
    return dict(sorted(sets.items(), key=lambda item: item[1].role)), names


def _renamed(result: Result, prefix: str, sets: Mapping[str, str], systems: Mapping[str, Result]) -> Result:
    system = result.system
    trial = system.trial and system.trial.model_copy(update={"search": prefix + system.trial.search})
    names = {"group": prefix + system.group, "parents": [prefix + name for name in system.parents], "trial": trial}
    return replace(
        result,
        name=prefix + result.name,
        system=system.model_copy(update=names),
        outputs={sets[name]: replace(output) for name, output in result.outputs.items()},
        seeds=[systems[prefix + seed.name] for seed in result.seeds],
        mean=result.mean and prefix + result.mean,
    )
