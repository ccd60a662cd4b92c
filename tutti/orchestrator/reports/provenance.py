"""What made a run's results, gathered from the steps that they rest on."""

from collections import defaultdict
from collections.abc import Iterable

from tutti.orchestrator.reports.results import own_steps
from tutti.orchestrator.reports.steps import Steps
from tutti.orchestrator.store.records import SystemRecord

Provenance = dict[str, list[str]]
"""Every value of `tutti`, `commit`, `code`, `libraries`, `hardware` and `threads`. Steps made on different days or
nodes give several, and those of the first release give none."""


def provenance(steps: Steps, keys: Iterable[str]) -> Provenance:
    found: dict[str, set[str | int]] = defaultdict(set)
    for key in keys:
        for name, value in steps.manifest(key).get("provenance", {}).items():
            if isinstance(value, dict):
                value = [f"{library} {version}" for library, version in value.items()]
            found[name].update(value if isinstance(value, list) else [value] if value else [])
    return {name: [str(value) for value in sorted(values)] for name, values in found.items() if values}


def system_provenance(steps: Steps, system: SystemRecord) -> Provenance:
    """Of the steps that built it, or of those that translated with it where nothing had to be built."""
    return provenance(steps, system.steps or own_steps(system))


def described(made: Provenance) -> str:
    """In a few words, without the libraries."""
    if not made:
        return ""
    commit = f" (commit {', '.join(made['commit'])})" if "commit" in made else ""
    return f"Tutti {', '.join(made['tutti'])}{commit} on {'; '.join(made.get('hardware', ['unknown hardware']))}"
