"""Checking the user's files before any step runs."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tutti.jobs.data.segments import NamedText, stored_source
from tutti.jobs.data.settings import (
    DataSettings,
    Side,
    StoredText,
    TextSettings,
)
from tutti.orchestrator.store.steps import Store


@dataclass(frozen=True)
class EvaluationSet:
    source: Path
    references: tuple[Path, ...]

    @property
    def folder(self) -> Path:
        return self.source.parent


class Inputs:
    def __init__(self, store: Store, settings: DataSettings, sets: dict[str, EvaluationSet]) -> None:
        self._store, self._settings, self._sets = store, settings, sets
        self.reads: dict[Path, tuple[str, tuple[TextSettings, ...], dict[Side, str], bool]] = {}
        """For each step that reads files: the name of what it reads, its arguments, and whether that is a set."""
        self._checks: dict[Path, tuple[str, Callable[[NamedText], object]]] = {}
        self.sizes = Counter[Path]()
        """For each step that has yet to read a corpus, the bytes that `check` found on one side."""

    def against(self, name: str, folder: Path, check: Callable[[NamedText], object]) -> None:
        """Have `check` called with the source of the set `name`, unless the step of `folder` is in the store."""
        self._checks[folder] = name, check

    def check(self) -> None:
        """Read the user's files, except those that the store has read already, and refuse any that is at fault."""
        if unread := [folder for folder in self.reads if not self._is_done(folder)]:
            from tutti.jobs.data.checks import Input, check_directions

            inputs = [
                (folder, Input(name, part, languages, is_set))
                for folder, (name, parts, languages, is_set) in self.reads.items()
                for part in parts
                if not isinstance(part, StoredText)
            ]
            for folder, one in inputs:
                if folder in unread:
                    self.sizes[folder] += one.check()
            if any(folder in unread for folder, _ in inputs):
                check_directions([one for _, one in inputs], self._settings.languages)
        source = cache(self._source)
        for folder, (name, check) in self._checks.items():
            if not self._is_done(folder):
                check(replace(source(name), name=f"the set '{name}'"))

    def _source(self, name: str) -> NamedText:
        from tutti.jobs.data.reading import read_whole

        entry = self._settings.sets[name]
        if self._is_done(self._sets[name].folder):
            return stored_source(self._sets[name].source)
        if entry.holdout:
            return NamedText(name, [""] * entry.holdout)
        return read_whole(entry.resolved(), self._settings.languages)[0]

    def _is_done(self, folder: Path) -> bool:
        return self._store.manifest(folder.name) is not None
