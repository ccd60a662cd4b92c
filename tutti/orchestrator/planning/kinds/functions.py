"""The step that brings a user's function into the store."""

from tutti.jobs.plugins import Plugin
from tutti.orchestrator.planning.graph import Job
from tutti.orchestrator.planning.kinds.system import Context

COPY_FUNCTION = Job("function", "tutti.jobs.plugins:copy_files")


def stored(context: Context, plugin: Plugin) -> Plugin:
    """What steps and built systems run: a copy, whose key is the contents of the function's files."""
    return plugin.stored_in(context.graph.add(COPY_FUNCTION, f"copy {plugin.path.name}", files=plugin.originals))
