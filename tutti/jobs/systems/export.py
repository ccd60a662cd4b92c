"""A system as a folder that needs nothing else: `system.json`, and the files that it names by relative path."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.errors import InputError
from tutti.jobs.files import draft_beside, link, write_json
from tutti.jobs.hub import MODEL
from tutti.jobs.reranking.specs import Reranker
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.settings import map_paths, paths_in
from tutti.jobs.systems.description import describe
from tutti.jobs.systems.specs import SystemSpec, map_decoders
from tutti.jobs.work import CHECKPOINTS, EVENTS, MANIFEST, SCRATCH, Work

LEFT_BEHIND = (CHECKPOINTS, SCRATCH, EVENTS, MANIFEST)
"""What a step's folder holds for training and for the store."""


def export(spec: SystemSpec, folder: Path) -> None:
    """The folder appears whole or not at all. Its description lists each file's size, which shows up a broken copy."""
    places: dict[Path, Path] = {}
    selected = map_decoders(spec, Decoder.selected)
    paths = set(paths_in(selected))

    def place(path: Path) -> Path:
        if around := next((parent for parent in reversed(path.parents) if parent in paths), None):
            return place(around) / path.relative_to(around)  # As a function's file lies among those that it reads.
        return places.setdefault(path, Path(str(len(places)), "" if path.is_dir() else path.name))

    portable = map_paths(selected, place)
    copy = partial(_copy_once, {})
    with new_folder(folder) as draft:
        for path, name in places.items():
            (draft / name).parent.mkdir(exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, draft / name, ignore=partial(_left_behind, path), copy_function=copy)
            else:
                shutil.copyfile(path, draft / name)
        for reranker in _rerankers(spec):
            write_json(
                draft / place(reranker.weights), Weights.load(reranker.weights).named(reranker.names).model_dump()
            )
        describe(portable, draft)


def export_transformers(spec: SystemSpec, folder: Path) -> None:
    """A single member that began as a pretrained model."""
    from tutti.jobs.models.device import Device
    from tutti.jobs.models.loading import load_member
    from tutti.jobs.models.pretrained.member import PretrainedMember
    from tutti.jobs.models.pretrained.publishing import write_transformers

    members = spec.selected().members if isinstance(spec, Decoder) else ()
    if len(members) != 1:
        raise InputError("A folder for transformers holds one model. Export a member of this system.")
    with new_folder(folder) as draft:
        if not isinstance(member := load_member(members[0], Device()), PretrainedMember):
            raise InputError("transformers loads only a member that began as a pretrained model.")
        write_transformers(member, draft)


def _copy_once(copies: dict[tuple[int, int], Path], original: Path | str, copy: Path | str) -> None:
    """Names of one file, such as the base model under several adapters, stay names of one file."""
    status = Path(original).stat()
    if (first := copies.setdefault((status.st_dev, status.st_ino), Path(copy))) == Path(copy):
        shutil.copyfile(original, copy)
    else:
        link(first, Path(copy))


def import_member(work: Work, *, files: dict[str, Path]) -> None:
    """The job that copies an exported member into the store."""
    copy = partial(_copy_once, {})
    for name, path in files.items():
        for parent in reversed(Path(name).parents[:-1]):
            (work.folder / parent).mkdir(exist_ok=True)
        (work.folder / name).unlink(missing_ok=True)
        copy(path, work.folder / name)


def _left_behind(step: Path, folder: str, names: list[str]) -> tuple[str, ...]:
    """Only at the top: further down, `checkpoints` may be a user's own. In a fetched model it is COMET's."""
    return LEFT_BEHIND if Path(folder) == step and step.name != MODEL else ()


def _rerankers(spec: SystemSpec) -> Iterator[Reranker]:
    if isinstance(spec, Reranker):
        yield spec
        for searches in spec.systems:
            yield from _rerankers(searches[0].system)


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError("This exists already. Name a new or empty folder.", folder)
    draft = draft_beside(folder.resolve())
    try:
        draft.mkdir(parents=True)
        yield draft
        draft.replace(folder.resolve())
    except OSError as error:
        raise InputError(f"Cannot write the system here: {error}.", folder) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
