"""The nodes that an autoscaler may start. Ray does not tell a driver, so they are read from the launcher file."""

from pathlib import Path

from pydantic import BaseModel, NonNegativeInt

from tutti.orchestrator.execution.capacity import GB, Amount
from tutti.orchestrator.experiment.document import Document

MAX_NODES_OF_A_TYPE = 1000
AMPLE_MEMORY = 1000 * GB
"""Launcher files seldom state a node's memory."""


class NodeType(BaseModel):
    resources: dict[str, float] = {}
    max_workers: NonNegativeInt | None = None


class Launcher(BaseModel):
    available_node_types: dict[str, NodeType] = {}
    head_node_type: str | None = None
    max_workers: NonNegativeInt = 2
    """The default is Ray's."""


def possible_nodes(path: Path) -> list[Amount]:
    """The cluster at its largest, as far as its node types state their `resources`."""
    document = Document.read(path)
    launcher, nodes = document.validate(Launcher, document.content), []
    for name, node in launcher.available_node_types.items():
        is_head = name == launcher.head_node_type
        workers = node.max_workers if node.max_workers is not None else 0 if is_head else launcher.max_workers
        if node.resources.get("CPU"):
            count = is_head + min(workers, launcher.max_workers, MAX_NODES_OF_A_TYPE)
            nodes += [Amount.of({"memory": AMPLE_MEMORY} | node.resources)] * count
    return nodes
