"""Switches that Ray reads when it is imported. Without them it listens on the network and reports to its makers."""

import os
import secrets
import sys
from contextlib import AbstractContextManager
from functools import cache

from tutti.jobs.errors import InputError


def quieten_ray() -> None:
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0",
        RAY_DISABLE_FAILURE_SIGNAL_HANDLER="1",  # Or SIGTERM, which Tutti handles, would print a stack trace.
        RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # Under `uv run`, Ray would upload the working directory.
    )


def confine_ray() -> None:
    """For a cluster of our own: loopback only, and a token that other users of the machine do not have."""
    quieten_ray()
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Despite the name, this is what keeps Linux on loopback too.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
    )


def connected(address: str | None, cpus: int | None = None) -> AbstractContextManager[None]:
    """To the cluster at `address`, or to an embedded one."""
    _prepare_ray(is_embedded=not address)
    from tutti.orchestrator.execution import cluster

    return cluster.joined(address) if address else cluster.embedded(cpus)


@cache
def _prepare_ray(is_embedded: bool) -> None:
    """Ray reads its switches when it is imported, so one Python process gets one kind of cluster."""
    if "ray" in sys.modules and is_embedded:
        raise InputError(
            "Ray is imported already, and would not stay on this machine. Give `address`, or restart Python."
        )
    if _prepare_ray.cache_info().currsize:
        raise InputError("This Python has had a Ray of its own, and cannot join another. Restart it.")
    confine_ray() if is_embedded else quieten_ray()
