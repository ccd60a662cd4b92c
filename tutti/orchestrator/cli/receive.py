"""What a submitted job runs. Its folder is a temporary copy on the head, so it moves what was sent into the store."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from tutti.jobs.files import checksum
from tutti.orchestrator.cli import app, reporting_errors
from tutti.orchestrator.store import records
from tutti.orchestrator.store.steps import Store


def _receive(root: str, digest: str, file: str, *arguments: str) -> None:
    store = Store(Path(root))
    store.create()
    upload = store.root / "uploads" / digest
    with records.live(store, digest):
        with store.lease(f"upload-{digest}"):
            for index, name in enumerate(Path("names").read_bytes().split(b"\0")):
                path, sent = upload / os.fsdecode(name), Path(f"{index}.sent")
                with suppress(FileNotFoundError):
                    if checksum(path) == checksum(sent):
                        continue
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sent, path)
        os.chdir(upload)  # Ray may delete the job's own folder while it runs.
        app(["run", str(upload / file), "--store", root, "--address", "auto", *arguments], prog_name="tutti")


if __name__ == "__main__":
    with reporting_errors():
        _receive(*sys.argv[1:])
