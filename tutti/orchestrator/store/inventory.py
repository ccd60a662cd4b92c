"""Which finished steps are whole, and still rest on the bytes that they read."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from tutti.jobs.files import checksum, read_json
from tutti.jobs.work import MANIFEST, SUMMARY
from tutti.orchestrator.store.steps import Manifest, Store, is_checkpoint, result_digest

CLOCK_SKEW_SECONDS = 60


@dataclass
class Inventory:
    """The store as it was when each step was first asked about. Make a new one to look again."""

    store: Store
    _manifests: dict[str, Manifest | None] = field(default_factory=dict)
    _digests: dict[str, str | None] = field(default_factory=dict)
    _damage: dict[str, str | None] = field(default_factory=dict)
    _stale: dict[str, bool] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.store.refresh()

    def manifest(self, key: str) -> Manifest | None:
        if key not in self._manifests:
            self._manifests[key] = self.store.manifest(key)
        return self._manifests[key]

    def is_done(self, key: str) -> bool:
        return self.damage(key) is None and not self.is_stale(key)

    def damage(self, key: str) -> str | None:
        """What is wrong with a step's folder, if anything. Its checkpoints are no part of its result."""
        if (manifest := self.manifest(key)) is None:
            return f"{MANIFEST} is missing"
        if key not in self._damage:
            faults = (self._fault(key, name, manifest) for name in manifest["files"] if not is_checkpoint(name))
            self._damage[key] = next(filter(None, faults), None)
        return self._damage[key]

    def _fault(self, key: str, name: str, manifest: Manifest) -> str | None:
        """A file is read only if it was touched since it was made."""
        path, file = self.store.folder(key) / name, manifest["files"][name]
        if not path.is_file():
            return f"{name} is missing"
        status = path.stat()
        is_same = status.st_size == file["size"] and (
            status.st_mtime_ns == file["modified"] or checksum(path) == file["sha256"]
        )
        return None if is_same else f"{name} is damaged"

    def digests(self, paths: Iterable[Path]) -> dict[str, str | None]:
        """What a step that reads these paths now would rest on, by `KEY` or `KEY/FILE`."""
        names = (path.relative_to(self.store.steps).as_posix() for path in paths if self.store.key_of(path))
        return {name: self._digest(name) for name in names}

    def _digest(self, name: str) -> str | None:
        if name not in self._digests:
            key, _, part = name.partition("/")
            manifest = self.manifest(key)
            self._digests[name] = result_digest(manifest, part) if manifest else None
        return self._digests[name]

    def inputs(self, manifest: Manifest) -> dict[str, str | None]:
        """What a step did rest on. Format 1 did not note it, but an input that began after the step ended is new."""
        if "inputs" in manifest:
            return dict(manifest["inputs"])
        ended = manifest.get("finished", 0) + CLOCK_SKEW_SECONDS
        return {
            key: None if (self.manifest(key) or {}).get("started", 0) > ended else self._digest(key)
            for key in manifest.get("needs", ())
        }

    def changed_input(self, manifest: Manifest) -> str | None:
        """The key of an input that now holds other bytes than the step read. One that is missing may yet hold them."""
        inputs = self.inputs(manifest)
        return next((name.partition("/")[0] for name in inputs if self._digest(name) not in (inputs[name], None)), None)

    def is_stale(self, key: str) -> bool:
        """Whether its input has changed, or an input of a step that it rests on."""
        pending = [key]
        while key not in self._stale:
            manifest = self.manifest(pending[-1]) or {}
            needs = manifest.get("needs", ())
            if unknown := [need for need in needs if need not in self._stale]:
                pending += unknown
            else:
                self._stale[pending.pop()] = any(map(self._stale.get, needs)) or bool(self.changed_input(manifest))
        return self._stale[key]

    def usable_checkpoints(self, key: str) -> int:
        """How many of a training run's newest checkpoints are there, without a gap."""
        manifest = self.manifest(key) or {"files": {}}
        newest_first = sorted(filter(is_checkpoint, manifest["files"]), reverse=True)
        return len(list(takewhile(lambda name: not self._fault(key, name, manifest), newest_first)))

    def lacks_checkpoints(self, key: str, count: int) -> bool:
        """Whether a finished training run wrote this many, and no longer has them."""
        if not count or self.damage(key) or self.usable_checkpoints(key) >= count:
            return False
        summary = read_json(self.store.folder(key) / SUMMARY)
        return bool(summary["updates"] > (count - 1) * summary["recipe"]["checkpoint_every"])
