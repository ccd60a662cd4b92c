"""The step that brings a user's function into the store."""

from tutti.jobs.plugins import Plugin
from tutti.orchestrator.planning.graph import Graph, Job

COPY_FUNCTION = Job("function", "tutti.jobs.plugins:copy_files")


def stored(graph: Graph, plugin: Plugin) -> Plugin:
    """What steps and built systems run: a copy, whose key is the contents of the function's files."""
    return plugin.stored_in(graph.add(COPY_FUNCTION, f"copy {plugin.path.name}", files=plugin.originals))
