"""Why a step has to run: what differs from the step that last stood in its place."""

from collections.abc import Iterator
from typing import Any, Literal

from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.outstanding import Outstanding
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.store import records
from tutti.orchestrator.store.inventory import Inventory

MAX_CHANGES = 3


class Reasons:
    def __init__(self, plan: Plan) -> None:
        self._store, self._steps = plan.store, plan.planner.graph.steps
        self._inventory = Inventory(plan.store)
        self._outstanding = Outstanding(plan.steps(), self._inventory)
        self._files = {digest: path for path, digest in plan.store.digests.items()}
        self._earlier: dict[str, list[str]] = {}
        """For each label, the keys that it has had, oldest first."""
        for record in records.load_all(plan.store):
            if record.experiment == plan.file.name:
                for key, step in record.steps.items():
                    self._earlier.setdefault(step.label, []).append(key)

    def verdict(self, step: Step) -> tuple[Literal["run", "maybe", "cached"], str]:
        if step.key in self._outstanding.possible:
            return "maybe", "if what it reads comes out with other bytes"
        return ("run", self._why(step)) if step.key in self._outstanding.certain else ("cached", "")

    def _why(self, step: Step) -> str:
        if step.checkpoints and self._inventory.lacks_checkpoints(step.member.key, step.checkpoints):
            return f"needs checkpoints that were freed or not kept, so '{step.member.label}' must run again"
        if self._store.unfinished(step.key):
            return "unfinished, and goes on where it stopped"
        if self._store.folder(step.key).exists():
            return self._inventory.damage(step.key) or self._out_of_date(step)
        earlier = self._earlier.get(step.label, [])
        if not (last := next(filter(None, map(self._store.manifest, reversed(earlier))), None)):
            return "not in the store" if step.key in earlier else "new"
        if last["version"] != step.job.version:
            return "this version of Tutti computes it differently"
        changes = list(dict.fromkeys(self._changes("", last["identity"], step.identity)))
        more = f"; and {len(changes) - MAX_CHANGES} more" if len(changes) > MAX_CHANGES else ""
        return "; ".join(changes[:MAX_CHANGES]) + more or "not in the store"

    def _out_of_date(self, step: Step) -> str:
        if changed := self._inventory.changed_input(self._inventory.manifest(step.key) or {}):
            return f"its input was rebuilt with other bytes ({self._steps[changed].label})"
        reader, left = self._outstanding.readers[step.key], self._inventory.usable_checkpoints(step.key)
        return f"'{reader.label}' needs {reader.checkpoints} of its checkpoints, and {left} are left"

    def _changes(self, name: str, old: Any, new: Any) -> Iterator[str]:
        if old == new:
            return
        if isinstance(old, dict | None) and isinstance(new, dict | None):
            old, new = old or {}, new or {}
            for key in {**old, **new}:
                yield from self._changes(key, old.get(key), new.get(key))
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            for before, after in zip(old, new, strict=True):
                yield from self._changes(name, before, after)
        elif _is_input(new, "step:"):
            yield f"its input changed ({self._steps[new.removeprefix('step:').partition('/')[0]].label})"
        elif _is_input(new, "file:"):
            yield f"{self._files[new.removeprefix('file:')].name} changed"
        else:
            yield f"{name}: {_shown(old)} -> {_shown(new)}"


def _is_input(value: Any, prefix: str) -> bool:
    return isinstance(value, str) and value.startswith(prefix)


def _shown(value: Any) -> str:
    if isinstance(value, list) and any(isinstance(item, dict) or ":" in str(item) for item in value):
        return f"{len(value)} of them"
    return "default" if value is None else f"{value!s:.40}"
