"""Before any work on a cluster: does every node have this Tutti, the store and the data?"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from tutti.jobs.errors import InputError
from tutti.jobs.settings import paths_in
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.store.provenance import code_digest
from tutti.orchestrator.store.steps import Store

OTHER_CODE = "has other code of Tutti than this run. Install the same version, from the same commit, everywhere."


def check_nodes(store: Store, steps: Iterable[Step]) -> None:
    from tutti.orchestrator.execution.cluster import on_every_node

    outside = {path for step in steps for path in paths_in(step.arguments) if not store.key_of(path)}
    sizes = {path: path.stat().st_size for path in outside}
    # A new file tells a shared folder from one that only has the same name.
    with NamedTemporaryFile(dir=store.root / "locks") as token:
        complaints = on_every_node(partial(complaint, code_digest(), Path(token.name), sizes))
    for node, message in complaints.items():
        if message:
            raise InputError(f"Node {node} {message}")


def complaint(code: str, token: Path, sizes: dict[Path, int]) -> str | None:
    """Runs on each node."""
    if code_digest() != code:
        return OTHER_CODE
    if not token.exists():
        return f"does not see the store {token.parent.parent}. Put it on a shared folder, with --store."
    if missing := [str(path) for path, size in sizes.items() if not path.is_file() or path.stat().st_size != size]:
        return f"does not see {', '.join(missing[:10])}. Move the data to a shared folder, or use `tutti submit`."
    return None
