"""Two systems' translations of one set."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.lines import read_lines
from tutti.orchestrator.reports.results import Report, Result


@dataclass(frozen=True)
class Pair:
    """Two systems on one set. Either may be a mean over seeds."""

    report: Report
    results: tuple[Result, Result]
    set_name: str
    sources: list[str]
    references: list[list[str]]
    """The lines of each file."""
    seeds: list[dict[str, list[str]]]
    """For each side, the translations of each of its seeds, by name."""

    @classmethod
    def of(cls, report: Report, first: str, second: str, set_name: str | None = None) -> Self:
        """By default on the first test set with references that both have translated."""
        if report.reverse and report.reverse.find(first) and report.reverse.find(second):
            report = report.reverse
        results = find(report, first), find(report, second)
        shared = shared_sets(report, *results)
        if set_name is not None and set_name not in shared:
            if any(name.startswith(f"{set_name} (") for name in report.sets):
                raise InputError(f"The experiments differ in the text or the scoring of '{set_name}'.")
            raise InputError(f"They have no translations of a set '{set_name}'. {suggestion(set_name, shared)}")
        found = report.sets[set_name or shared[0]]
        seeds = [
            {seed.name: read_lines(seed.outputs[found.name].translations) for seed in result.seeds or [result]}
            for result in results
        ]
        return cls(
            report, results, found.name, read_lines(found.source), list(map(read_lines, found.references)), seeds
        )

    @property
    def names(self) -> tuple[str, str]:
        return self.results[0].name, self.results[1].name

    @property
    def first(self) -> list[str]:
        return next(iter(self.seeds[0].values()))

    @property
    def second(self) -> list[str]:
        return next(iter(self.seeds[1].values()))

    def differing(self) -> list[int]:
        lines = zip(*self.seeds[0].values(), *self.seeds[1].values(), strict=True)
        return [line for line, texts in enumerate(lines) if len(set(texts)) > 1]


def find(report: Report, name: str) -> Result:
    result = report.find(name)
    members = [one.name for one in report.contenders if one.name.startswith(f"{name}/")]
    if any(name == prefix + other for prefix, part in report.experiments.items() for other in part.record.undecided):
        raise InputError(f"'{name}' waits for a search to end. Finish it with: tutti run")
    if result is None and members:
        raise InputError(f"'{name}' stands for {len(members)} systems. Name one, such as '{members[0]}'.")
    if result is None:
        raise InputError(f"There is no system '{name}'. {suggestion(name, [*report.results, *report.means])}")
    if not result.system.sets:
        raise InputError(f"'{name}' does not translate from source to target, so there is nothing to compare.")
    if not result.outputs:
        raise InputError(f"'{name}' has no translations yet. Make them with: tutti run --only {name}")
    return result


def shared_sets(report: Report, first: Result, second: Result) -> list[str]:
    names = sorted(dict.fromkeys([*report.test_sets, *report.sets]), key=lambda name: not report.sets[name].references)
    shared = [
        name for name in names if name in first.outputs and name in second.outputs and not report.sets[name].whole
    ]
    if not shared and report.joined:
        raise InputError(
            "The experiments have no set with the same text and the same scoring that both have translated."
        )
    if not shared:
        raise InputError("They have translated no set in common yet. Finish them with: tutti run")
    return shared


def shares(better: int, equal: int, worse: int) -> Iterator[str]:
    total = better + equal + worse
    for word, count in (("better", better), ("equal", equal), ("worse", worse)):
        yield f"  {word:6} {count:7,} {count / total:7.1%}"
