"""The rows, columns and labels that a user chooses for a table."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.metrics.table import METRICS
from tutti.jobs.shipping.counts import TITLES as KINDS
from tutti.orchestrator.reports.results import Report, Result

SETTINGS, BROKEN = "settings", "broken_"
OF_A_METRIC = ("", "_margin", "_gain", "_p_value")
OF_A_SET = ("gain", "p_value", "parent_gain")
OF_NO_SET = ("cpu_seconds", "gpu_seconds", "kind", "state")


@dataclass(frozen=True)
class Choice:
    """What a table shows. Without `rows` or `columns`, it shows the usual ones."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    all_trials: bool = False
    for_paper: bool = False
    """Test scores alone, in the file's order, with a mark of significance on each."""


USUAL = Choice()


def named_systems(report: Report, name: str) -> list[Result]:
    """A grid's name stands for all its members, with one mean for each group of seeds."""
    if (found := report.find(name)) and found.system.sets:
        return [found]
    if members := [one for one in report.contenders if one.name.startswith(f"{name}/")]:
        return sorted(members, key=lambda one: report.file_order[one.name])
    known = {each for one in report.contenders for each in (one.name, one.system.group)}
    raise InputError(f"No system '{name}' translates from source to target. {suggestion(name, known)}", "--rows")


def listed(values: Sequence[str], known: Collection[str]) -> Iterator[str]:
    """Names with commas between them. A name may have a comma of its own."""
    for value in values:
        parts = value.split(",")
        while parts:
            count = next((n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip() in known), 1)
            if name := ",".join(parts[:count]).strip():
                yield name
            del parts[:count]


def column_key(report: Report, set_name: str, name: str) -> str:
    """As in MLflow: `test/bleu`, and `test/unseen_bleu`."""
    if report.sets[set_name].whole is None:
        return f"{set_name}/{name}"
    return f"{set_name.replace(', unseen', '', 1)}/unseen_{name}"


def labelled(report: Report, entries: Sequence[str]) -> Report:
    """Each entry is `NAME=TEXT`, where the name may have an `=` of its own, as `twins/seed=2` has."""
    scores = [metric + ending for metric in (*report.metrics, *METRICS) for ending in OF_A_METRIC]
    scores += [*OF_A_SET, *(BROKEN + kind for kind in KINDS.values())]
    known = {*report.results, *report.means, *report.best_trials, *report.sets, *scores, *OF_NO_SET, SETTINGS}
    known |= {column_key(report, name, score) for name in report.sets for score in scores}
    known |= {f"{SETTINGS}/{key}" for result in report.results.values() for key in result.system.point}
    labels = {}
    for entry in entries:
        if not (names := [name for name in known if entry.startswith(f"{name}=")]):
            hint = suggestion(entry.partition("=")[0], known) if "=" in entry else "Write NAME=TEXT."
            raise InputError(f"'{entry}' names no system, set or column. {hint}", "--label")
        name = max(names, key=len)
        labels[name] = entry[len(name) + 1 :]
    trials = {best.name: labels[name] for name, best in report.best_trials.items() if name in labels}
    return replace(report, labels=trials | labels)
