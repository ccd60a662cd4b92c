"""`system.json`, which says what an exported folder holds."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from pydantic import TypeAdapter, ValidationError

from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.settings import map_paths
from tutti.jobs.systems.serving.spec import Converted

if TYPE_CHECKING:
    from tutti.jobs.systems.specs import SystemSpec

FORMAT = 1
DESCRIPTION = "system.json"


def describe(spec: "SystemSpec | Converted", folder: Path) -> None:
    """Write the description of what the folder now holds."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}
    write_json(folder / DESCRIPTION, {"format": FORMAT, "system": spec.model_dump(mode="json"), "files": sizes})


def read_export(folder: Path) -> "SystemSpec | Converted":
    """The spec of an exported system, with its paths inside `folder`."""
    file = folder / DESCRIPTION
    if not file.is_file():
        raise InputError(f"This is not an exported system: it has no {DESCRIPTION}. `tutti export` makes one.", folder)
    try:
        description = read_json(file)
        version = description["format"]
        if version == FORMAT:
            is_converted = dict(description["system"]).get("kind") == "ctranslate2"
            kind = Converted if is_converted else resolve_name("tutti.jobs.systems.specs:SystemSpec")  # Slow to import.
            spec = TypeAdapter(kind).validate_python(description["system"])
            sizes = dict(description["files"])
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}.", file) from None
    except (ValueError, TypeError, KeyError):
        raise InputError("This file is damaged. Copy or export the system again.", file) from None
    if version != FORMAT:
        raise InputError(f"It has format {version}, and this Tutti reads {FORMAT}. Use the Tutti that wrote it.", file)
    for name, size in sizes.items():
        if not (folder / name).is_file() or (folder / name).stat().st_size != size:
            raise InputError("This file is missing or incomplete. Copy or export the system again.", folder / name)

    def inside(path: Path) -> Path:
        if path.is_absolute() or ".." in path.parts or not (folder / path).exists():
            raise InputError(f"It names {path}, which is no part of this folder.", file)
        return folder.resolve() / path

    return cast("SystemSpec | Converted", map_paths(spec, inside))
