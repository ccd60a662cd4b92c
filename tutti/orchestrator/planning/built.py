"""Finds what has been built: by the file as it stands, or else by the record of a run, which needs only the store."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial, reduce
from pathlib import Path

from pydantic import TypeAdapter

from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.settings import map_paths, paths_in
from tutti.jobs.systems.specs import SystemSpec
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.experiment.file import ExperimentFile
from tutti.orchestrator.planning.kinds.table import KINDS
from tutti.orchestrator.planning.plan import Plan
from tutti.orchestrator.planning.snapshot import content_of, current_record
from tutti.orchestrator.store import records
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.migration import Format1Specs
from tutti.orchestrator.store.records import RunRecord
from tutti.orchestrator.store.steps import Store, open_store


@dataclass
class Built:
    """`note` is told whenever a recorded run stands in for the file. `run` names the run to take in any case."""

    file: Path
    overrides: Sequence[str]
    store: Store
    note: Callable[[str], None]
    run: str | None = None
    text: bytes | None = None
    """In place of the file's."""

    def plan(self, only: Sequence[str] = ()) -> Plan:
        return Plan(ExperimentFile(self._document(), KINDS), self.store, only)

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self.store)

    @cached_property
    def current(self) -> RunRecord | InputError:
        """The file as it stands, or why it cannot be planned."""
        try:
            return current_record(self.plan())
        except InputError as error:
            return error

    def record(self) -> RunRecord:
        """The file's own, unless its last run has results that the file no longer leads to."""
        if self.run:
            return self._named(self.run)
        current = self.current
        if not (recorded := self._recorded):
            if isinstance(current, InputError):
                raise current
            return current
        last, *earlier = recorded
        if isinstance(current, RunRecord):
            is_current = last.id == current.id or last.steps.keys() <= current.steps.keys()
            lacking = [name for name in _groups(current) if not self._has(current, name)]
            fuller = next((run for run in recorded if any(self._has(run, name) for name in lacking)), None)
            if is_current and fuller:
                self.note(f"Some systems are unfinished. For their earlier results, add --run {fuller.id}.")
            if is_current or fuller is not last:
                return current
        may_be_partial = last.only or not last.content  # Format 1 did not note `only`.
        whole = reduce(partial(_completed, self._names(last)), earlier, last) if may_be_partial else last
        return self._standing_in(whole, "" if whole is last else ", and from earlier ones for what it left out")

    def _names(self, record: RunRecord) -> Collection[str]:
        """The systems of the file at the time of a run. Format 1 did not note them, so today's stand in."""
        with suppress(InputError):
            return record.names or list(self._document().content.get("systems") or ())
        return ()

    def spec(self, name: str) -> SystemSpec:
        """What `tutti translate` loads for a system."""
        return self.find(name)[1]

    def find(self, name: str) -> tuple[RunRecord, SystemSpec]:
        """The same, with the record that it comes from."""
        if not self.run and isinstance(self.current, RunRecord) and (spec := self._spec(self.current, name)):
            return self.current, spec
        candidates = [self._named(self.run)] if self.run else self._recorded
        for record in candidates:
            if spec := self._spec(record, name):
                if not self.run:
                    self._standing_in(record)
                return record, spec
        known = candidates[0] if self.run or (candidates and isinstance(self.current, InputError)) else self.current
        if isinstance(known, InputError):
            raise known
        group = name.partition("/")[0]
        if not known.find(name) and group not in known.undecided and (name != group or group not in known.names):
            raise InputError(f"There is no system '{name}'. {suggestion(name, {*known.systems, *_groups(known)})}")
        raise InputError(f"'{name}' is not built yet. Build it with: tutti run {self.file} --only {name}")

    def _spec(self, record: RunRecord, name: str) -> SystemSpec | None:
        if not (found := record.find(name)):
            return None
        if len(found) > 1:
            raise InputError(f"'{name}' stands for {len(found)} systems. Name one, such as '{found[0]}'.")
        system = record.systems[found[0]]
        if not record.content and not all(map(self._inventory.is_done, system.steps)):
            return None
        stored = system.translator if record.content else Format1Specs(self.store, record, self.file.parent).of(system)
        if stored is None:
            raise InputError(f"'{name}' cannot translate new text: it only scores, or it rests on `external` files.")
        spec: SystemSpec = map_paths(TypeAdapter(SystemSpec).validate_python(stored), self.store.root.joinpath)
        return spec if all(map(self._inventory.is_done, filter(None, map(self.store.key_of, paths_in(spec))))) else None

    def _has(self, record: RunRecord, name: str) -> bool:
        """Whether a name's systems are built and scored."""
        systems = [record.systems[each] for each in record.find(name)]
        keys = [
            key for one in systems for key in (*one.steps, *(on.score or on.translations for on in one.sets.values()))
        ]
        return bool(systems) and all(map(self._inventory.is_done, keys))

    def experiment(self) -> str:
        """Its name, which can be told without the data."""
        return str(self._document().content.get("name") or self.file.resolve().parent.name)

    def _document(self) -> Document:
        return Document.read(self.file, self.overrides, self.text)

    @cached_property
    def _recorded(self) -> list[RunRecord]:
        """The runs of this file with these overrides, newest first. The project may have been moved or renamed."""
        runs = [run for run in reversed(records.load_all(self.store)) if run.overrides == list(self.overrides)]
        runs = [run for run in runs if run.file.name == self.file.name]
        if self.text is not None:  # Another dictionary is another experiment, and no edit of this one.
            content = content_of(self._document())
            return [run for run in runs if run.content == content]
        experiment = None
        with suppress(InputError):
            experiment = self.experiment()
        named = [run for run in runs if run.experiment == experiment]
        is_own_store = self.store.root == open_store(self.file, None).root
        is_unambiguous = experiment is None and len({run.experiment for run in runs}) == 1
        return named or (runs if is_own_store or is_unambiguous else [])

    def _named(self, run: str) -> RunRecord:
        recorded = {record.id: record for record in records.load_all(self.store)}
        if run not in recorded:
            raise InputError(f"There is no such run. {suggestion(run, recorded)}", f"--run {run}")
        return recorded[run]

    def _standing_in(self, record: RunRecord, more: str = "") -> RunRecord:
        current = self.current
        if isinstance(current, InputError):
            cause = f"The file cannot be planned now ({str(current).rstrip('.')})."
        elif record.content and record.content != current.content:
            cause = f"{self.file} has changed since. `tutti plan` shows what would rerun."
        elif set(record.digests.values()) - set(current.digests.values()):
            cause = f"The files that {self.file} names have changed since. `tutti plan` shows what would rerun."
        else:
            cause = f"{self.file} or Tutti has changed since. `tutti plan` shows what would rerun."
        when = datetime.fromtimestamp(record.time)
        self.note(f"This comes from run {record.id} of {when:%Y-%m-%d %H:%M}{more}. {cause}")
        return record


def _completed(names: Collection[str], record: RunRecord, earlier: RunRecord) -> RunRecord:
    """A run with `--only`, and what it left out of these names from an earlier run that agrees with it on the rest."""
    shared = ((one, earlier.systems.get(name, one)) for name, one in record.systems.items())
    if (record.version, record.sets, record.metric) != (earlier.version, earlier.sets, earlier.metric) or any(
        (ours.steps, ours.sets) != (theirs.steps, theirs.sets) for ours, theirs in shared
    ):
        return record
    is_same_file = record.content and record.content == earlier.content  # In another, a grid may have had more members.
    groups = set(names) - {one.group for one in record.systems.values() if not is_same_file}
    left_out = {
        name: one for name, one in earlier.systems.items() if one.group in groups and name not in record.systems
    }
    changes = {
        "systems": record.systems | left_out,
        "steps": earlier.steps | record.steps,
        "baseline": record.baseline or earlier.baseline,
        "reverse_metric": record.reverse_metric or earlier.reverse_metric,
    }
    return record.model_copy(update=changes) if left_out else record


def _groups(record: RunRecord) -> Iterable[str]:
    return record.names or {system.group for system in record.systems.values()}
