"""A checked plan: the systems that were asked for, and the steps that they need."""

import gc
import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import takewhile
from pathlib import Path

from tutti.jobs.errors import InputError
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.experiment.file import ExperimentFile
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.planning.kinds.system import PlannedSystem
from tutti.orchestrator.planning.kinds.table import KINDS
from tutti.orchestrator.planning.outstanding import Outstanding
from tutti.orchestrator.planning.searches import Search
from tutti.orchestrator.planning.systems import Planner, UndecidedError
from tutti.orchestrator.store.inventory import Inventory
from tutti.orchestrator.store.steps import Store, open_store


@dataclass
class Plan:
    file: ExperimentFile
    store: Store
    only: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.planner = self._planned(Planner(self.file, self.store))
        rehearsal = self._rehearsal = (
            self._planned(Planner(self.file, self.store, stand_ins=True)) if self.planner.searches else self.planner
        )
        self.rehearsed = self._needed(rehearsal)
        """The steps as they would be if made-up trials won the searches: all that the cluster may be asked for."""
        self.version = version("tutti-mt")
        self.started = time.time()
        identity = [self.file.name, self.version, [step.key for step in self.rehearsed], self.file.document.content]
        self.id = hashlib.sha256(json.dumps(identity, default=str).encode()).hexdigest()[:8]
        self.baseline(self.planner)
        self.baseline(rehearsal)

    def replan(self) -> None:
        """After a search has ended, for the systems that waited for it."""
        self.planner.undecided.clear()
        self._planned(self.planner)

    def reconsider(self) -> None:
        """Read the searches' scores again."""
        if self.planner.searches:
            self.planner = self._planned(Planner(self.file, self.store))

    @cached_property
    def checkpoint_readers(self) -> list[Step]:
        """Of the whole file: also those that `only` leaves out, and stand-ins for those that wait for a search."""
        whole = self._rehearsal
        if self.only:
            whole = Planner(self.file, Store(self.store.root, dict(self.store.digests)), stand_ins=True)
            for name in self.file.sweeps:
                with suppress(InputError, UndecidedError):
                    whole.find(name)
        return [step for step in whole.graph.steps.values() if step.checkpoints]

    @property
    def kept_checkpoints(self) -> dict[str, int]:
        """By a name in the file, the most checkpoints that any system needs of it."""
        counts = (
            (step.member.group, max(step.checkpoints, step.wanted_checkpoints)) for step in self.checkpoint_readers
        )
        return dict(sorted(counts))

    def outstanding(self) -> Outstanding:
        return Outstanding(self.steps(), Inventory(self.store))

    def _planned(self, planner: Planner) -> Planner:
        gc.disable()  # Planning makes lasting objects, which the collector would sweep again and again.
        try:
            for name in self.only or self.file.sweeps:
                with suppress(UndecidedError):
                    planner.find(name, lambda message: InputError(message, "--only"))
        finally:
            gc.enable()
        return planner

    def steps(self) -> list[Step]:
        """All that can be known before the open searches end, each after those that it needs."""
        return self._needed(self.planner)

    def _needed(self, planner: Planner) -> list[Step]:
        paths = [path for planned in self.wanted(planner) for path in planned.paths()]
        for name, found in planner.data.sets.items():
            paths += [found.source, *found.references, *filter(None, [planner.data.unseen(name)])]
        return planner.graph.closure(paths)

    def wanted(self, planner: Planner) -> list[PlannedSystem]:
        """Every system that was planned, except the siblings of a grid member that `only` names."""
        named = [name for name in self.only if "/" in name and name.partition("/")[0] in planner.groups]
        partial = {name.partition("/")[0] for name in named} - set(self.only)
        wanted = [one for name in self.file.sweeps if name not in partial for one in planner.groups.get(name, ())]
        return wanted + [planned for name in named for planned in planner.find(name)]

    def open_searches(self) -> list[Search]:
        return [search for search in self.planner.searches.values() if not search.has_ended]

    def baseline(self, planner: Planner) -> str | None:
        name = self.file.settings.baseline
        if name is None:
            # A system that is not planned may be the first that translates, so none after it can stand in.
            groups = takewhile(bool, map(planner.groups.get, self.file.sweeps))
            return next((one.name for group in groups for one in group or () if one.sets), None)

        def refusal(message: str) -> InputError:
            return self.file.document.error(message, ("baseline",))

        group = name.partition("/")[0]
        if group in self.file.sweeps and group not in planner.groups:
            return None
        planned = planner.find(name, refusal)
        if self.file.sweeps[group].search or not all("seed" in one.point for one in planned):
            planner.find_one(name, refusal)
        if not planned[0].sets:
            raise refusal(f"'{name}' does not translate from source to target, so it has no scores to compare with.")
        return name if len(planned) > 1 else planned[0].name


def open_plan(file: Path, overrides: Sequence[str] | None, store: Path | None, only: Sequence[str] = ()) -> Plan:
    return Plan(ExperimentFile(Document.read(file, overrides or ()), KINDS), open_store(file, store), only)
