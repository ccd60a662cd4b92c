"""What finished steps hold. Each is read once, however often a live run is reported, unless a step is rebuilt."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tutti.jobs.files import read_json
from tutti.jobs.work import SUMMARY
from tutti.orchestrator.store.inventory import Inventory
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
    _done: dict[str, int] = field(default_factory=dict)
    """Each folder's inode, which changes when the step is rebuilt."""
    _begun: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._inventory = Inventory(self.store)

    def refresh(self) -> None:
        """Two listings tell of thousands of steps, which matters on a network disk."""
        self._begun = {path.name for path in self.store.root.glob("work/*")}
        done = (
            {entry.name: entry.inode() for entry in os.scandir(self.store.steps)} if self.store.steps.exists() else {}
        )
        needs = (need for manifest in self._manifests.values() for need in manifest.get("needs", ()))
        if any(done.get(key) != self._done.get(key) for key in (*self._done, *needs)):
            self._manifests, self._summaries = {}, {}
        self._done, self._inventory = done, Inventory(self.store)

    def manifest(self, key: str) -> dict[str, Any]:
        """Empty unless the step is done, whole and not stale."""
        if key in self._done and key not in self._manifests and self._inventory.is_done(key):
            self._manifests[key] = self._inventory.manifest(key) or {}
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


def ancestry(keys: Iterable[str], parents: Callable[[str], Iterable[str]]) -> set[str]:
    """These steps or systems, and all that they rest on."""
    found, waiting = set(), list(keys)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += parents(key)
    return found
