"""Stores of format 1. They are read as they are, and the first run in one brings it to format 2."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.work import EVENTS, MANIFEST, SUMMARY, read_events
from tutti.orchestrator.store import records
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.records import RunRecord, SystemRecord
from tutti.orchestrator.store.steps import FORMAT, MARKER, Store, step_key

Spec = dict[str, Any]

TRAINING = ("train", "neural-lm")
KEEP, KEPT = "keep_checkpoints", 50
"""The setting, and its default in format 1, which keys left out."""


def upgrade(store: Store) -> None:
    """Note what each step has read, while that can still be told. No result changes, and it can be interrupted."""
    if store.format() == FORMAT:
        return
    with store.lease("upgrade"):
        if store.format() == FORMAT:
            return
        if records.any_is_live(store):
            raise InputError("An earlier version of Tutti is running in this store. Let it end first.", store.root)
        inventory = Inventory(store)
        for folder in store.steps.iterdir():
            if (manifest := inventory.manifest(folder.name)) and "inputs" not in manifest:
                write_json(folder / MANIFEST, manifest | {"inputs": inventory.inputs(manifest)})
        needs = {key: step.needs for record in records.load_all(store) for key, step in record.steps.items()}
        for folder in store.root.glob("work/*"):
            _move_into_attempt(inventory, folder.name, needs.get(folder.name, []))
        write_json(store.root / MARKER, {"format": FORMAT, "format_1_members": asdict(Format1Members.of(store))})


@dataclass(frozen=True)
class Format1Members:
    """They keep their keys, which held `keep_checkpoints`, so that none trains again."""

    counts: Sequence[int] = ()
    """The values of `keep_checkpoints` that keys hold."""
    ranks: Mapping[str, int] = field(default_factory=dict)
    """By key. Of members that differ only in their count, the one of the highest rank stands for all."""

    @classmethod
    def of(cls, store: Store) -> Self:
        if (found := store.format()) != 1:
            return cls(**read_json(store.root / MARKER).get("format_1_members", {})) if found else cls()
        manifests = {folder.name: store.manifest(folder.name) or {} for folder in sorted(store.steps.glob("*"))}
        members = [(key, one["identity"]["settings"]) for key, one in manifests.items() if one.get("kind") in TRAINING]
        for record in sorted(records.load_all(store), key=lambda record: not record.overrides):
            members += [(one.steps[0], one.settings) for one in record.systems.values() if one.kind in TRAINING]
        counts = {settings.get(KEEP, KEPT) for _, settings in members} - {KEPT}
        # A finished one outranks one that has only begun, and then the file's own latest run decides.
        keys = [key for key, _ in members if store.unfinished(key)] + [key for key, _ in members if manifests.get(key)]
        return cls(sorted(counts), {key: rank for rank, key in enumerate(keys)})

    def key(self, kind: str, version: int, identity: dict[str, Any]) -> str:
        keys = [step_key(kind, version, keeping(identity, count)) for count in (None, *self.counts)]
        return max(keys, key=lambda key: self.ranks.get(key, -1))


def defaults_then(member: Path) -> dict[str, Any]:
    """What `auto` meant in format 1, so that its members go on, or are rebuilt, as the models that they were."""
    then = {"rotary": False, "both_directions": False, "consistency": 0.0, "weight_decay": 0.05}
    with suppress(OSError, ValueError, KeyError):  # An unfinished run goes on with today's, which may be lower.
        then["dropout"] = read_json(member / SUMMARY)["dropout"]
    return then


def keeping(identity: dict[str, Any], count: int | None) -> dict[str, Any]:
    """A training step's identity as format 1 had it."""
    return identity if count is None else identity | {"settings": identity["settings"] | {KEEP: count}}


def _move_into_attempt(inventory: Inventory, key: str, needs: list[str]) -> None:
    work = inventory.store.work(key)
    if not (work / EVENTS).exists():
        return
    (attempt := work / "attempt-format-1").mkdir(exist_ok=True)
    times = [event["time"] for event in read_events(work)[0]]
    inputs = inventory.inputs({"needs": needs, "finished": max(times, default=0)})
    for path in set(work.iterdir()) - {attempt, work / EVENTS}:
        path.rename(attempt / path.name)
    write_json(attempt / MANIFEST, {"inputs": inputs})
    (work / EVENTS).rename(attempt / EVENTS)  # Last, since it marks the old layout.


class Format1Specs:
    """A record of format 1 lacks its systems' specs. Their settings, and their steps' arguments, hold all the parts."""

    def __init__(self, store: Store, record: RunRecord, project: Path) -> None:
        self._store, self._record, self._project = store, record, project

    def of(self, system: SystemRecord) -> Spec | None:
        if system.kind in ("train", "average", "mrt"):
            return {"kind": "decoder", "members": [f"steps/{system.steps[0]}"], "decode": system.settings["decode"]}
        if system.kind == "ensemble":
            return self._ensemble(system)
        try:
            return self._proposer(system.sets["dev"].translations)["system"] if system.sets else None
        except KeyError:  # It is unfinished, or rests on files.
            return None

    def _ensemble(self, system: SystemRecord) -> Spec:
        settings, members, weights = system.settings, [], []
        for name, weight in zip(settings["of"], settings["weights"] or [1.0] * len(settings["of"]), strict=True):
            for member in self._record.find(name):
                keys = self._checkpoints(self._record.systems[member].steps[0], settings["checkpoints"])
                members += [f"steps/{key}" for key in keys]
                weights += [weight] * len(keys)
        return {
            "kind": "decoder",
            "members": members,
            "weights": weights if len(set(weights)) > 1 else None,
            "selection": f"steps/{system.steps[0]}/{SUMMARY}" if system.steps else None,
            **{name: settings[name] for name in ("combine", "decode")},
        }

    def _checkpoints(self, run: str, count: int | None) -> list[str]:
        taken = {
            int(step.label.rpartition("-")[2]): key
            for key, step in self._record.steps.items()
            if step.kind == "checkpoint" and step.needs == [run]
        }
        return [taken[back] for back in range(count)] if count else [run]

    def _proposer(self, key: str) -> Spec:
        """The system whose `decode` or `rerank` step this is."""
        arguments = self._arguments(key)
        if "system" in arguments:
            return {"system": arguments["system"], "count": arguments["count"]}
        pooled = self._arguments(_key(arguments["lists"])).get("systems", [[arguments["lists"]]])
        reranker = {
            "kind": "reranker",
            "systems": [[self._proposer(_key(lists)) for lists in searches] for searches in pooled],
            "features": [self._arguments(_key(column))["feature"] for column in arguments["features"]],
            "weights": arguments["weights"],
        }
        return {"system": reranker, "count": arguments["count"]}

    def _arguments(self, key: str) -> Any:
        return self._with_paths((self._store.manifest(key) or {})["identity"])

    def _with_paths(self, value: Any) -> Any:
        match value:
            case dict():
                return {name: self._with_paths(item) for name, item in value.items()}
            case list():
                return [self._with_paths(item) for item in value]
            case str() if value.startswith("step:"):
                return f"steps/{value.removeprefix('step:')}"
            case str() if value.startswith("file:"):
                return str(self._outside_file(value.removeprefix("file:")))
        return value

    def _outside_file(self, digest: str) -> Path:
        """A user's function, which format 1 did not copy into the store."""
        path = next(Path(name) for name, known in self._record.digests.items() if known == digest)
        folder = self._record.file.parent
        moved = self._project.absolute() / path.relative_to(folder) if path.is_relative_to(folder) else path
        for place in (moved, path):
            if place.is_file() and self._store.digest(place) == digest:
                return place
        raise InputError("The system needs this file as it was when it was built. Restore it, or run again.", moved)


def _key(path: str) -> str:
    return path.split("/")[1]
