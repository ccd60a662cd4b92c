"""Models that were made elsewhere, named by a folder or by a name on the Hugging Face hub.

`resolve` fixes which files a name means and loads none of them, so planning can call it. `fetch` brings them to a
folder, from which they are loaded without a network. Code is never among them.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import AfterValidator, ValidationInfo

from tutti.jobs.errors import InputError, JobError, is_disk_full
from tutti.jobs.files import copy_whole, link, read_json, write_json
from tutti.jobs.settings import UNKEYED, Settings
from tutti.jobs.work import SUMMARY, Work

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # The client reads it when it is imported.

MODEL = "model"
"""In the folder of the job `fetch_model`, the folder that holds the model's files."""

HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*(/\w[\w.-]*)?)(@(?P<revision>[\w./-]+))?", re.ASCII)
DESCRIPTIONS = re.compile(r".*\.(json|yaml|jinja|model|spm|tiktoken|codes)|(vocab|merges).*\.txt|LICEN[CS]E(\.\w+)?")
SAFETENSORS = re.compile(r"(adapter_)?model(-\d+-of-\d+)?\.safetensors")
TORCH_WEIGHTS = re.compile(r"pytorch_model(-\d+-of-\d+)?\.bin|model\.ckpt")
"""Taken only where there are no safetensors, and to be read with `weights_only`."""
PARTS = re.compile(r"\.|checkpoints|\d+_\w+")
"""The folders that count: the top, COMET's and those of sentence-transformers."""


class Model(Settings):
    """What a name meant when it was resolved. A key holds a hub model's commit, or the contents of a folder's files."""

    name: Annotated[str, UNKEYED]
    repository: str | None = None
    commit: str | None = None
    paths: dict[str, Path] = {}  # noqa: RUF012  Pydantic copies it.
    """For a folder, its files."""
    sizes: Annotated[dict[str, int], UNKEYED]
    """The bytes of each file, by its name in the model's folder."""
    has_weights: bool = True

    @property
    def weight_bytes(self) -> int:
        return sum(size for name, size in self.sizes.items() if is_weights(name))

    def file(self, name: str, progress: Callable[[int], None] = lambda count: None) -> Path:
        """One of `sizes` on this machine. The hub's is downloaded into the hub's cache, unless it is there."""
        if self.repository is None:
            return self.paths[name]
        from huggingface_hub import hf_hub_download

        with _explained(self.name):
            return Path(hf_hub_download(self.repository, name, revision=self.commit, tqdm_class=_meter(progress)))


def require_extra(what: str) -> None:
    if not all(map(find_spec, ("transformers", "peft", "huggingface_hub"))):
        raise InputError(f"{what} needs transformers and peft. Run: pip install 'tutti-mt[pretrained]'")


def locate(name: str, folder: Path = Path()) -> str:
    """A folder as its absolute path, and a hub name as it is. A folder of that name comes first."""
    with suppress(RuntimeError):  # Of an unknown user's home.
        if name.strip() and (path := folder / Path(name).expanduser()).is_dir():
            return str(path.resolve())
    if not HUB_NAME.fullmatch(name) or (folder / name).is_file():
        raise InputError(f"'{name}' is neither a folder nor a name on the hub, such as google-t5/t5-small.")
    return name


def _located(name: str, info: ValidationInfo) -> str:
    return locate(name, Path((info.context or {}).get("folder", ".")))


ModelName = Annotated[str, AfterValidator(_located)]
"""A field type: a folder, starting from `context["folder"]`, or `owner/name` with an optional `@revision`."""


def resolve(name: str, pins: Path | None = None, weights: bool = True) -> Model:
    """For a name that `locate` gave. Without `weights`, only the configuration and the tokeniser are meant.

    The hub is asked once: the answer is kept in the folder `pins`, and holds even after the hub's model has changed.
    """
    require_extra(f"The model '{name}'")
    if (folder := Path(name)).is_absolute():
        sizes = _sizes_in(folder)
        model = Model(name=name, sizes=sizes, paths={each: folder / each for each in sizes})
    else:
        model = _pinned(name, pins) if pins else _from_hub(name)
    if not weights:
        sizes = {each: size for each, size in model.sizes.items() if not is_weights(each)}
        paths = {each: path for each, path in model.paths.items() if each in sizes}
        return model.model_copy(update={"sizes": sizes, "paths": paths, "has_weights": False})
    if not model.weight_bytes:
        raise InputError(f"'{name}' has no weights for PyTorch, such as model.safetensors or pytorch_model.bin.")
    return model


def fetch(model: Model, folder: Path, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Put the model's files into `folder`, which exists. `progress` is told the bytes done and in all."""
    missing = {name: size for name, size in model.sizes.items() if not (folder / name).exists()}
    total, done = sum(missing.values()), 0
    if total > (free := shutil.disk_usage(folder).free):
        raise JobError(f"'{model.name}' takes {total / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free.")
    for name, size in missing.items():
        original = model.file(name, lambda count, before=done: progress(before + count, total))  # type: ignore[misc]
        if "/" in name:
            (folder / name).parent.mkdir(exist_ok=True)
        # The hub's cache never changes a file. A user may, and that must not reach the copy.
        (link if model.repository else copy_whole)(original, folder / name)
        done += size


def fetch_model(work: Work, model: Model) -> None:
    """The job that brings a model into the store, where every node sees it."""
    origin = f"{model.repository}@{model.commit}" if model.repository else Path(model.name).name
    write_json(work.folder / SUMMARY, {"model": origin})
    (work.folder / MODEL).mkdir(exist_ok=True)
    fetch(model, work.folder / MODEL, lambda done, total: work.progress(done >> 20, total >> 20, "MB"))


def local_folder(model: Model) -> Path:
    """For a command that has no store: the user's own folder, or one in the hub's cache."""
    if model.repository is None:
        return Path(model.name)
    from huggingface_hub import hf_hub_download

    with _explained(model.name):
        paths = {name: hf_hub_download(model.repository, name, revision=model.commit) for name in model.sizes}
    name, path = paths.popitem()
    return Path(path).parents[name.count("/")]


def _pinned(name: str, pins: Path) -> Model:
    pin = pins / f"{quote(name, safe='@')}.json"
    if pin.exists():
        return Model.model_validate(read_json(pin))
    model = _from_hub(name)
    if model.weight_bytes:  # The hub's cache may hold only a part.
        with suppress(OSError):  # The store may be read-only.
            pins.mkdir(parents=True, exist_ok=True)
            write_json(pin, model.model_dump(mode="json"))
    return model


def _from_hub(name: str) -> Model:
    from huggingface_hub import HfApi, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

    parts = HUB_NAME.fullmatch(name)
    assert parts
    repository, revision, hub = parts["repository"], parts["revision"], HfApi()
    with _explained(name):
        try:
            info = hub.model_info(repository, revision=revision, files_metadata=True, timeout=30)
        except Exception as error:
            if not isinstance(error, HfHubHTTPError) or error.response.status_code >= 429:
                with suppress(LocalEntryNotFoundError):  # With no hub, what `hf download` has left will do.
                    cached = Path(snapshot_download(repository, revision=revision, local_files_only=True))
                    return Model(name=name, repository=repository, commit=cached.name, sizes=_sizes_in(cached))
            raise
        if info.gated:
            hub.auth_check(repository)
    sizes = _needed({file.rfilename: file.size or 0 for file in info.siblings or ()})
    return Model(name=name, repository=repository, commit=info.sha, sizes=sizes)


def _sizes_in(folder: Path) -> dict[str, int]:
    files = filter(Path.is_file, [*folder.glob("*"), *folder.glob("*/*")])
    return _needed({path.relative_to(folder).as_posix(): path.stat().st_size for path in files})


def _needed(sizes: dict[str, int]) -> dict[str, int]:
    """Without code, the weights for other frameworks, and what a training run leaves beside a model."""
    paths = [path for path in map(PurePosixPath, sorted(sizes)) if PARTS.fullmatch(str(path.parent))]
    safe = {path.parent for path in paths if SAFETENSORS.fullmatch(path.name)}
    return {
        str(path): sizes[str(path)]
        for path in paths
        if not path.name.startswith(".")
        and any(
            form.fullmatch(path.name) for form in (DESCRIPTIONS, SAFETENSORS if path.parent in safe else TORCH_WEIGHTS)
        )
    }


def is_weights(name: str) -> bool:
    return any(form.fullmatch(PurePosixPath(name).name) for form in (SAFETENSORS, TORCH_WEIGHTS))


def _meter(progress: Callable[[int], None]) -> Any:
    from tqdm import tqdm

    class Meter(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, initial: int = 0, **options: Any) -> None:
            super().__init__(disable=True)
            self.bytes = initial

        def update(self, n: float | None = 1) -> None:
            self.bytes += int(n or 0)
            progress(self.bytes)

    return Meter


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """The client's own messages are dropped, because they may quote a request's headers, and so the token."""
    from huggingface_hub import errors

    log_in = "log in with `hf auth login` or set HF_TOKEN"
    try:
        yield
    except errors.GatedRepoError:
        raise InputError(f"'{name}' is gated. Accept its terms on its page on the hub, and {log_in}.") from None
    except errors.RevisionNotFoundError:
        raise InputError(f"The hub has no such branch, tag or commit as '{name}'.") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise InputError(f"'{name}' is neither a folder nor a model on the hub. If it is private, {log_in}.") from None
    except Exception as error:
        if is_disk_full(error):
            raise
        answered = isinstance(error, errors.HfHubHTTPError)
        cause = f"it answered {error.response.status_code}" if answered else type(error).__name__  # type: ignore[attr-defined]
        raise InputError(
            f"Cannot get '{name}' from the hub ({cause}). Without a network, name a folder that holds the model, or "
            f"run `hf download {name.partition('@')[0]}` on a machine that shares this one's HF_HOME."
        ) from None
