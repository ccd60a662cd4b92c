"""Sends an experiment to a cluster, as a detached Ray job."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator

from tutti.jobs.errors import InputError
from tutti.jobs.files import checksum
from tutti.jobs.settings import Settings
from tutti.orchestrator.execution import privacy
from tutti.orchestrator.execution.autoscaling import possible_nodes
from tutti.orchestrator.experiment.document import Document
from tutti.orchestrator.store.steps import key_for
from tutti.orchestrator.store.user import user_name

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

MAX_UPLOAD = 95 * 2**20
"""Ray takes 100 MiB, names included."""


class ClusterSettings(Settings):
    """Tutti's part of cluster.yaml, under `metadata`."""

    address: Annotated[str, Field(pattern=r"^https?://")] = "http://127.0.0.1:8265"
    """Ray's job server. `ray dashboard cluster.yaml` forwards it to the default."""
    store: str
    """The store, on a folder that all nodes share."""
    tracking_uri: str | None = None
    """An MLflow server. By default, `mlflow.db` in the store."""

    @field_validator("store")
    @classmethod
    def _absolute(cls, store: str) -> str:
        if not PurePosixPath(store).is_absolute():
            raise ValueError("Give the path from /, as the nodes see it.")
        return store

    @classmethod
    def read(cls, path: Path, store: Path | None = None) -> Self:
        document = Document.read(path)
        metadata = document.content.get("metadata") or {}
        if store and isinstance(metadata, dict):
            metadata |= {"store": str(store)}
        return document.validate(cls, metadata, [("metadata",)])

    def server(self) -> "JobSubmissionClient":
        privacy.quieten_ray()
        from tutti.orchestrator.execution.cluster import job_server

        return job_server(self.address)


def submit(
    server: "JobSubmissionClient",
    cluster: ClusterSettings,
    launcher: Path,
    document: Document,
    arguments: Sequence[str],
) -> str:
    """Returns the job's id."""
    file, launcher = (Path(os.path.abspath(path)) for path in (document.path, launcher))  # noqa: PTH100 (keeps links)
    scales = bool(possible_nodes(launcher))
    files = sorted({file, *[launcher] * scales, *_local_files(document.content, file.parent)})
    if (total := sum(path.stat().st_size for path in files)) > MAX_UPLOAD:
        largest = ", ".join(map(str, sorted(files, key=lambda path: -path.stat().st_size)[:3]))
        raise InputError(
            f"The files to send come to {total / 2**20:,.0f} MiB, over the limit of {MAX_UPLOAD >> 20}. Copy the "
            f"largest ({largest}) to the cluster's shared folder, and give their absolute paths there.",
            document.path,
        )
    # The file's own folder goes along by name, because that names an experiment that has no name.
    root = Path(os.path.commonpath([file.parent.parent, *files]))
    names = [path.relative_to(root) for path in files]
    digest = key_for(repr([*map(str, names), *map(checksum, files)]))
    command = [
        "python",
        "-m",
        "tutti.orchestrator.cli.receive",
        cluster.store,
        digest,
        str(file.relative_to(root)),
        *arguments,
    ]
    if scales:
        command.append(f"--autoscaler={launcher.relative_to(root)}")
    with TemporaryDirectory() as staged:
        # Numbered, since Ray would leave out files that are named like those that it ignores.
        for index, path in enumerate(files):
            shutil.copyfile(path, Path(staged, f"{index}.sent"))
        Path(staged, "names").write_bytes(b"\0".join(map(os.fsencode, names)))
        variables = {"RAY_JOB_STOP_WAIT_TIME_S": "60"}  # For checkpoints, between `tutti cancel` and SIGKILL.
        variables |= {"MLFLOW_TRACKING_URI": cluster.tracking_uri} if cluster.tracking_uri else {}
        return server.submit_job(
            entrypoint=shlex.join(["exec", *command]),
            runtime_env={"working_dir": staged, "env_vars": variables},
            metadata={"tutti": str(document.content.get("name") or file.parent.name), "sender": sender()},
        )


def sender() -> str:
    from socket import gethostname

    return f"{user_name()}@{gethostname()}"


def _local_files(value: Any, folder: Path) -> Iterator[Path]:
    """Every file that a relative path names. An absolute path is one on the cluster."""
    if isinstance(value, dict) and "function" in value:  # Among a function's files, a folder stands for all in it.
        names = value["files"] if isinstance(value.get("files"), list) else [value.get("files")]
        yield from _local_files([f"{glob.escape(name)}/**" for name in names if isinstance(name, str)], folder)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _local_files(item, folder)
    elif isinstance(value, str) and not value.startswith(("/", "~")):
        written = re.sub(r"(?<=\.py):\w+$", "", value)  # A user's function is named as file.py:function.
        for pattern in (glob.escape(written), written):
            for name in glob.glob(pattern, root_dir=folder, recursive=True):  # noqa: PTH207
                if (path := Path(os.path.normpath(folder / name))).is_file():
                    yield path
