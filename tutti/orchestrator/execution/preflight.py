"""Before any work: does every node have this Tutti, the store and the data, and can torch use its GPUs?"""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

from tutti.jobs.errors import InputError, JobError
from tutti.jobs.settings import paths_in
from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.store.provenance import code_digest
from tutti.orchestrator.store.steps import Store

OTHER_CODE = "has other code of Tutti than this run. Install the same version, from the same commit, everywhere."
TAKEN = ("busy or unavailable", "out of memory")
"""CUDA's words for a card that works, and that another run has now."""


def check_nodes(store: Store, steps: Iterable[Step]) -> None:
    outside = {path for step in steps for path in paths_in(step.arguments) if not store.key_of(path)}
    sizes = {path: path.stat().st_size for path in outside}
    # A new file tells a shared folder from one that only has the same name.
    with NamedTemporaryFile(dir=store.root / "locks") as token:
        _refuse(partial(complaint, code_digest(), Path(token.name), sizes))


def check_gpus() -> None:
    _refuse(gpu_complaint, on_gpus=True)


def _refuse(complain: Callable[[], str | None], on_gpus: bool = False) -> None:
    """A node that is lost meanwhile is no reason to."""
    from tutti.orchestrator.execution import cluster

    nodes = [node for node in cluster.working_nodes() if node.amount.gpus or not on_gpus]
    question = cluster.Question(((node.id, complain) for node in nodes), fresh=on_gpus)
    for node, answer in zip(nodes, question.answers(None), strict=True):
        if isinstance(answer, str):
            raise InputError(f"Node {node.name} {answer}")
        if answer and answer.raised:
            raise InputError(f"Node {node.name} cannot run Tutti: {answer.reason}")


def complaint(code: str, token: Path, sizes: dict[Path, int]) -> str | None:
    """Runs on each node."""
    if code_digest() != code:
        return OTHER_CODE
    if not token.exists():
        return f"does not see the store {token.parent.parent}. Put it on a shared folder, with --store."
    if missing := [str(path) for path, size in sizes.items() if not path.is_file() or path.stat().st_size != size]:
        return f"does not see {', '.join(missing[:10])}. Move the data to a shared folder, or use `tutti submit`."
    return None


def gpu_complaint() -> str | None:
    """Runs on each node that declares a GPU. Ray counts cards by their driver, whatever torch makes of them."""
    from tutti.jobs.models.devices.choice import require_gpu

    try:
        require_gpu()
    except JobError as error:
        return None if any(words in str(error) for words in TAKEN) else f"declares a GPU to Ray. {error}"
    return None
