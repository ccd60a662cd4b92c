"""Where a file is: a path, a glob, `package:NAME/path`, or a URL with its checksum.

`File` and `Files` are field types. Validation turns them into absolute paths, starting from `context["folder"]`.
"""

import glob
import os
import re
from difflib import get_close_matches
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, ValidationInfo
from typing_extensions import TypedDict

from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum

URL_FORM = "{url: https://..., sha256: 64 hexadecimal digits}"


class Download(TypedDict):
    url: str
    sha256: str


def locate(location: Any, folder: Path) -> list[Path]:
    """The files that a location names: at least one."""
    match location:
        case list() | tuple() if location:
            return [path for item in location for path in locate(item, folder)]
        case {"url": str(url), "sha256": str(sha256), **rest} if re.fullmatch(r"[0-9a-fA-F]{64}", sha256) and not rest:
            return [download(url, sha256.lower())]
        case str() if re.match(r"(https?|ftp)://", location):
            raise InputError(f"A URL needs its checksum. Write {URL_FORM}.")
        case str() if location.startswith("package:"):
            name, _, pattern = location.removeprefix("package:").partition("/")
            return _matches(_package_folder(name), pattern)
        case str() | Path():
            return _matches(folder, str(location))
    raise InputError(f"Expected a path, a glob, package:NAME/path or {URL_FORM}.")


def _matches(folder: Path, pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111  Path.expanduser raises for an unknown user.
    path = (folder / pattern).absolute()
    if path.is_file():
        return [path]
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name its files with a glob, such as {Path(pattern, '*.tmx')}.")
    names = [name for name in glob.glob(pattern, root_dir=folder, recursive=True) if (folder / name).is_file()]  # noqa: PTH207
    if not names:
        close = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], n=1)
        raise InputError(f"There is no file {path}." + (f" Did you mean '{close[0]}'?" if close else ""))
    # Their common ending stays out of the order, or news.en and news.dev.en would sort unlike their .de partners.
    ending = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    return [(folder / name).absolute() for name in sorted(names, key=lambda name: name.removesuffix(ending))]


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


def _several(location: Any, info: ValidationInfo) -> list[Path]:
    return locate(location, Path((info.context or {}).get("folder", ".")))


def _one(location: Any, info: ValidationInfo) -> Path:
    first, *others = _several(location, info)
    if others:
        raise InputError(f"One file is needed here, but {len(others) + 1} match, such as {first} and {others[0]}.")
    return first


File = Annotated[Path, BeforeValidator(_one, json_schema_input_type=str | Download)]
Files = Annotated[
    tuple[Path, ...], BeforeValidator(_several, json_schema_input_type=str | Download | list[str | Download])
]
