"""What finished steps hold. They never change, so each is read once, however often a live run is reported."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tutti.jobs.files import read_json
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store


@dataclass(frozen=True)
class Compute:
    """Seconds for which cores and GPUs were held."""

    cpu_seconds: float
    gpu_seconds: float


@dataclass
class Steps:
    store: Store
    _manifests: dict[str, dict[str, Any]] = field(default_factory=dict)
    _summaries: dict[str, dict[str, Any]] = field(default_factory=dict)
    _done: set[str] = field(default_factory=set)
    _begun: set[str] = field(default_factory=set)

    def refresh(self) -> None:
        """Two listings tell of thousands of steps, which matters on a network disk."""
        self._begun = {path.name for path in self.store.root.glob("work/*")}
        self._done = {path.name for path in self.store.steps.glob("*")}

    def manifest(self, key: str) -> dict[str, Any]:
        """Empty unless the step is done and whole."""
        if key in self._done and key not in self._manifests:
            self._manifests[key] = (self.store.is_done(key) and self.store.manifest(key)) or {}
        if not self._manifests.get(key):  # A damaged step may be made again.
            self._manifests.pop(key, None)
        return self._manifests.get(key, {})

    def is_done(self, key: str) -> bool:
        return bool(self.manifest(key))

    def has_begun(self, key: str) -> bool:
        return key in self._begun or key in self._done

    def summary(self, key: str) -> dict[str, Any]:
        if key not in self._summaries and SUMMARY in self.manifest(key).get("files", ()):
            self._summaries[key] = read_json(self.store.folder(key) / SUMMARY)
        return self._summaries.get(key, {})

    def compute(self, keys: Iterable[str]) -> Compute:
        manifests = [manifest for key in sorted(keys) if (manifest := self.manifest(key))]
        return Compute(*(sum(manifest[name] for manifest in manifests) for name in ("cpu_seconds", "gpu_seconds")))


def ancestry(record: RunRecord, keys: Iterable[str]) -> set[str]:
    """These steps and all that they rest on."""
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += record.steps[key].needs
    return found
