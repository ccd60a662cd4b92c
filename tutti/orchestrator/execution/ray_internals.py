"""The two places where Tutti reaches into Ray, which has no setting for either.

pyproject.toml admits only the versions that tests/orchestrator/execution/test_ray_internals.py has passed with.
"""

from contextlib import AbstractContextManager
from unittest.mock import patch

from ray._private import worker
from ray._private.node import Node


def without_api_server() -> AbstractContextManager[object]:
    """For `ray.init`. Even with the dashboard off, that server asks the clouds' metadata addresses who hosts it."""
    return patch.object(Node, "start_api_server")


def silence_worker_reports() -> None:
    """Ray would print its account of each lost worker on standard output, which is for results."""
    worker._worker_logs_enabled = False
