"""Where a file is: a path, a glob, `package:NAME/path`, or a URL with its checksum.

`File`, `TextFile` and `TextFiles` are field types. The last two may name a member of an archive, and a #NAME.
Validation turns them into absolute paths, starting from `context["folder"]`.
"""

import glob
import os
import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, NotRequired
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, ValidationInfo
from typing_extensions import TypedDict

from tutti.jobs.archives import members, split_member
from tutti.jobs.data.formats.selection import Location, Selection, selection, simplest, split_name
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.files import checksum

SHA256 = re.compile("[0-9a-fA-F]{64}")
URL_FORM = "{url: https://..., sha256: 64 hexadecimal digits}"


class Download(TypedDict):
    url: str
    sha256: str
    member: NotRequired[str]


def locate(location: Any, folder: Path) -> list[Location]:
    """The files that a location names: at least one."""
    match location:
        case list() | tuple() if location:
            return [path for item in location for path in locate(item, folder)]
        case {"url": str(url), "sha256": str(sha256), **rest} if SHA256.fullmatch(sha256) and set(rest) <= {"member"}:
            path = download(url, sha256.lower())
            return _selections(path.parent, f"{path.name}/{rest['member']}") if rest else [path]
        case Selection():
            return [location]
        case str() if re.match(r"(https?|ftp)://", location):
            raise InputError(f"A URL needs its checksum. Write {URL_FORM}.")
        case str() if location.startswith("package:"):
            name, _, pattern = location.removeprefix("package:").partition("/")
            return _selections(_package_folder(name), pattern)
        case str() | Path():
            return _selections(folder, str(location))
    raise InputError(f"Expected a path, a glob, package:NAME/path or {URL_FORM}.")


def _selections(folder: Path, pattern: str) -> list[Location]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  Path.expanduser raises for an unknown user.
    pattern, name = split_name(pattern, folder)
    archive, member = split_member((folder / pattern).absolute())
    if member:
        return [Selection(path=archive, member=found, name=name) for found in _members(archive, member)]
    return [simplest(Selection(path=path, name=name)) for path in _matches(folder, pattern)]


def _members(archive: Path, pattern: str) -> list[str]:
    """Listing a tar archive takes a pass over all of it, so a plain name is not looked up until it is read."""
    if not glob.has_magic(pattern):
        return [pattern]
    names = members(archive)
    patterns = (pattern, pattern.replace("**/", ""))
    if found := [name for name in names if name == pattern or any(fnmatchcase(name, one) for one in patterns)]:
        return _in_order(found)
    raise InputError(f"No member of {archive} matches {pattern}. {suggestion(pattern, names)}")


def _matches(folder: Path, pattern: str) -> list[Path]:
    path = (folder / pattern).absolute()
    if path.is_file():
        return [path]
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name its files with a glob, such as {Path(pattern, '*.tmx')}.")
    names = [name for name in glob.glob(pattern, root_dir=folder, recursive=True) if (folder / name).is_file()]  # noqa: PTH207
    if not names:
        close = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1)
        raise InputError(f"There is no file {path}." + (f" Did you mean '{close[0]}'?" if close else ""))
    return [(folder / name).absolute() for name in _in_order(names)]


def _in_order(names: list[str]) -> list[str]:
    """Their common ending stays out of the order, or news.en and news.dev.en would sort unlike their .de partners."""
    ending = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    return sorted(names, key=lambda name: name.removesuffix(ending))


def _package_folder(name: str) -> Path:
    """Found without running any of the package's code."""
    top, *inner = name.replace("-", "_").split(".")
    spec = find_spec(top) if top.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        raise InputError(f"No package '{name}' is installed. Install it with pip, and give the name that imports it.")
    return Path(next(iter(spec.submodule_search_locations)), *inner)


def download(url: str, sha256: str) -> Path:
    """The file in TUTTI_DOWNLOADS if it is there, else a copy in the user's cache, fetched once."""
    import pooch

    name = Path(unquote(urlsplit(url).path)).name or "download"
    hint = f"Without a network, put {name} in a folder and name that folder in TUTTI_DOWNLOADS."
    if offline := os.environ.get("TUTTI_DOWNLOADS"):
        for path in filter(Path.is_file, Path(offline).absolute().rglob(glob.escape(name))):
            if checksum(path) == sha256:
                return path
            hint = f"{path} was passed over, because it has another sha256."
    path = Path(pooch.os_cache("tutti"), sha256, name)
    if not path.exists():  # It gets its name only once it is verified.
        try:
            pooch.retrieve(url, f"sha256:{sha256}", name, path.parent, progressbar=True)
        except OSError as error:
            raise InputError(f"Cannot download {url}: {error}. {hint}") from error
        except ValueError as error:
            raise InputError(f"Refused {url}: {error}") from error
    return path


def is_download(path: Path) -> bool:
    if not SHA256.fullmatch(path.parent.name):
        return False
    import pooch

    return bool(path.parent.parent == pooch.os_cache("tutti"))


def _several(location: Any, info: ValidationInfo) -> list[Location]:
    return locate(location, Path((info.context or {}).get("folder", ".")))


def _one(location: Any, info: ValidationInfo) -> Location:
    first, *others = found = _several(location, info)
    if others:
        examples = " and ".join(selection(one).title for one in found[:2])
        raise InputError(f"One file is needed here, but {len(found)} match, such as {examples}.")
    return first


def _whole(location: Any, info: ValidationInfo) -> Path:
    if isinstance(found := _one(location, info), Selection):
        raise InputError(f"A file of its own is needed here, not a part of {found.path}. Extract it.")
    return found


File = Annotated[Path, BeforeValidator(_whole, json_schema_input_type=str | Download)]
TextFile = Annotated[Location, BeforeValidator(_one, json_schema_input_type=str | Download)]
TextFiles = Annotated[
    tuple[Location, ...], BeforeValidator(_several, json_schema_input_type=str | Download | list[str | Download])
]
