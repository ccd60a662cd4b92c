"""Systems that differ only in their seed, whose spread shows how much of a gain can be luck."""

import json
import statistics
from collections import defaultdict
from dataclasses import dataclass

from tutti.orchestrator.reports.results import DEV, Report, Result


@dataclass(frozen=True)
class Seeds:
    name: str
    """Its members' name, without the seed."""
    members: list[Result]

    def scores(self, set_name: str, metric: str = "bleu") -> list[float]:
        """Empty unless all members have one, so that every mean in a row is over the same seeds."""
        scores = [score for member in self.members if (score := member.score(set_name, metric)) is not None]
        return scores if len(scores) == len(self.members) else []

    def mean(self, set_name: str, metric: str = "bleu") -> float | None:
        return statistics.fmean(scores) if (scores := self.scores(set_name, metric)) else None

    def deviation(self, set_name: str, metric: str = "bleu") -> float | None:
        """The sample standard deviation."""
        return statistics.stdev(scores) if (scores := self.scores(set_name, metric)) else None


def seed_groups(report: Report) -> list[Seeds]:
    """Best mean on dev first."""
    groups = defaultdict(list)
    for result in report.contenders:
        system = result.system
        others = {key: value for key, value in system.point.items() if not _is_seed(key)}
        if len(others) < len(system.point) and not system.trial and any(one.scores for one in result.outputs.values()):
            groups[system.group, json.dumps(others, sort_keys=True)].append(result)
    seeds = [Seeds(_without_seed(members[0].name), members) for members in groups.values() if len(members) > 1]
    return sorted(seeds, key=lambda group: -(group.mean(DEV) or 0))


def _is_seed(key: str) -> bool:
    return key.rpartition(".")[2] == "seed"


def _without_seed(name: str) -> str:
    return "/".join(part for part in name.split("/") if "=" not in part or not _is_seed(part.partition("=")[0]))
