"""A function of the user's own, named in the experiments file as `file.py:function`, and the files that it reads.

A step copies them all into the store, laid out as they were round the experiments file. The function runs from there.
"""

import glob
import os
import shutil
import symtable
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, GetJsonSchemaHandler, ValidationInfo, model_validator

from tutti.jobs.data.locations import locate
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.settings import Settings

if TYPE_CHECKING:
    from tutti.jobs.work import Work

FUNCTION_SCHEMA = {"type": "string", "pattern": r"^.+:\w+$"}
_LOCATION = {"anyOf": [{"type": "string"}, {"type": "object", "required": ["url", "sha256"]}]}
FILES_SCHEMA = {"anyOf": [_LOCATION, {"type": "array", "items": _LOCATION}]}


class Plugin(Settings):
    """A Python function, as `file.py:function`, or as `{function: file.py:function, files: [...]}` if it reads any."""

    path: Path
    """The file that defines it."""
    function: str
    """The function's name."""
    originals: dict[str, Path] = Field(default={}, exclude=True)
    """Until it is stored: `path` and then the files that it reads, each by its place from the experiments file."""
    copies: Path | None = None
    """Once it is stored: the folder that holds `path` and all that it may read."""
    home: Path | None = None
    """Within that, the place of the experiments file, from which relative paths start."""

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.function}"

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any, info: ValidationInfo) -> Any:
        written = {"function": value} if isinstance(value, str) else value
        if not isinstance(written, dict) or "path" in written:
            return value
        rest = {key: item for key, item in written.items() if key not in ("function", "files")}
        file, _, function = str(written.get("function", "")).rpartition(":")
        if not file or not function.isidentifier():
            raise ValueError(f"'{written.get('function', '')}' does not name a function. Write it as file.py:function.")
        folder = _plain(Path((info.context or {}).get("folder", "")))
        path = _plain(folder / Path(file).expanduser())
        if function not in (names := _top_level_names(path)):
            raise ValueError(f"{file} does not define '{function}'. {suggestion(function, names)}")
        script = os.path.relpath(path, folder) if _is_relative(file) or path.is_relative_to(folder) else path.name
        originals, files = {script: path}, written.get("files") or []
        for location in files if isinstance(files, list | tuple) else [files]:
            for name, original in _placed(location, folder, path, script):
                if originals.setdefault(name, original) != original:
                    raise ValueError(f"Both {originals[name]} and {original} would be copied to {name}. Rename one.")
        return {"path": path, "function": function, "originals": originals} | rest

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        properties = {"function": FUNCTION_SCHEMA, "files": FILES_SCHEMA}
        with_files = {"type": "object", "properties": properties, "required": ["function"]}
        return {"anyOf": [FUNCTION_SCHEMA, with_files | {"additionalProperties": False}], "description": cls.__doc__}

    def stored_in(self, folder: Path) -> Self:
        """The same function, once `copy_files` has filled `folder`."""
        home = _home(folder, self.originals)
        path = _plain(home / next(iter(self.originals)))
        return type(self)(path=path, function=self.function, copies=folder, home=home)

    def load(self) -> Callable[..., Any]:
        from tutti.jobs.plugin_loading import load_function

        return load_function(self.path, self.function, self.copies, self.home)


def with_its_files(settings: Any) -> Any:
    """For settings as they are written, in which `files` may stand beside a `function`."""
    if isinstance(settings, dict) and settings.get("files") and isinstance(settings.get("function"), str):
        return settings | {"function": {"function": settings["function"], "files": settings["files"]}}
    return settings


def copy_files(work: "Work", *, files: dict[str, Path]) -> None:
    """The job that stores a function's `originals`."""
    home = _home(work.folder, files)
    for name, original in files.items():
        copy = _plain(home / name)
        for folder in [*reversed(home.parents), home, *reversed(copy.parents)]:
            if work.folder in folder.parents:
                folder.mkdir(exist_ok=True)
        shutil.copyfile(original, copy)
    (home / ".tutti-home").touch()  # So that the folder survives a copy that drops empty ones.


def _home(folder: Path, files: dict[str, Path]) -> Path:
    """Deep enough for every `..` to stay inside `folder`."""
    return folder.joinpath("files", *["_"] * max(PurePosixPath(name).parts.count("..") for name in files))


def _placed(location: Any, folder: Path, script: Path, script_name: str) -> Iterator[tuple[str, Path]]:
    """The files at one location, each with its place. One from far away goes beside the function's own file."""
    is_local = isinstance(location, str) and _is_relative(location)
    top = folder / Path(location).expanduser() if isinstance(location, str) else None
    is_folder = top is not None and top.is_dir()
    for found in locate(f"{glob.escape(str(top))}/**" if is_folder else location, folder):
        if not isinstance(found, Path):
            raise InputError(f"A function is given whole files, not a part of {found.path}. Name that file itself.")
        path = _plain(found)
        if "__pycache__" in path.parts:
            continue
        if is_local or path.is_relative_to(folder):
            yield os.path.relpath(path, folder), path
        else:
            start = script if path.is_relative_to(script.parent) else _plain(top) if top and is_folder else path
            yield os.path.normpath(Path(script_name).parent / path.relative_to(start.parent)), path


def _is_relative(location: str) -> bool:
    return not location.startswith(("/", "~", "package:"))


def _plain(path: Path) -> Path:
    """Absolute and without `..`, but with its links, since a file is known by the name that it was given."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _top_level_names(path: Path) -> list[str]:
    """What the file defines, found without running it: planning must stay quick, and run nobody's code."""
    try:
        table = symtable.symtable(path.read_text(encoding="utf-8-sig"), str(path), "exec")
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    except SyntaxError as error:
        raise ValueError(f"{path}:{error.lineno}: {error.msg}.") from None
    return [symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()]
