"""The kind `external`, which brings in another toolkit's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from tutti.jobs.data.formats.selection import Location, selection, simplest, with_format
from tutti.jobs.data.locations import TextFile
from tutti.jobs.data.segments import NamedText
from tutti.jobs.errors import suggestion
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, Product

IMPORT_EXTERNAL = Job("external", "tutti.jobs.reranking.external:import_external", version=2)


class External(Entry):
    """Another toolkit's output: give `translations` or `nbest`."""

    translations: dict[str, TextFile] | None = None
    """For each set, a file with one translation a line, or the output in a file of any other format."""
    nbest: dict[str, TextFile] | None = None
    """For each set, a Moses, Marian, fairseq or Sockeye n-best list."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.translations is None) == (self.nbest is None):
            raise ValueError("Give either 'translations: {SET: FILE}' or 'nbest: {SET: FILE}'.")
        return self


def plan_external(context: Context, entry: External) -> Product:
    key = "translations" if entry.nbest is None else "nbest"
    files = SetFiles.of(context, key, entry.nbest or entry.translations or {})

    def decode(text: Path, count: int) -> Path:
        name, file = files.find(text)
        file = simplest(with_format(file)) if key == "translations" else file
        how: dict[str, Any] = {"is_nbest": key == "nbest"}
        if selection(file).format != "text":
            how["language"] = context.data.languages[1]

        def check(source: NamedText) -> None:
            from tutti.jobs.reranking.external import check_external

            check_external(file, source, **how)

        references = context.data.sets[name].references
        folder = context.add(
            IMPORT_EXTERNAL, f"import {name}", file=file, text=text, references=references, count=count, **how
        )
        context.data.inputs.against(name, folder, check)
        return folder

    return Product(decode=decode)


@dataclass(frozen=True)
class SetFiles:
    """A file for each set, which the setting `key` gives."""

    context: Context
    key: str
    files: Mapping[str, Location]

    @classmethod
    def of(cls, context: Context, key: str, files: Mapping[str, Location]) -> Self:
        sets = context.data.sets
        if unknown := [name for name in files if name not in sets]:
            raise context.refusal(key, f"There is no set '{unknown[0]}'. {suggestion(unknown[0], sets)}")
        if missing := [name for name in sets if name not in files]:
            raise context.refusal(key, f"Give a file for every set. There is none for: {', '.join(missing)}.")
        return cls(context, key, files)

    def find(self, text: Path) -> tuple[str, Location]:
        for name, file in self.files.items():
            if self.context.data.sets[name].source == text:
                return name, file
        raise self.context.refusal(self.key, "A system that rests on files can only translate the dev and test sets.")


EXTERNAL_KIND = Kind(External, plan_external)
