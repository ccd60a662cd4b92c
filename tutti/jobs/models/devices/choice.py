"""The one place where a device is chosen, and given back."""

import gc
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, cast

import torch

from tutti.jobs.errors import MachineError
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.gpu.device import Gpu
from tutti.jobs.models.devices.gpu.diagnosis import gpu_problem

SHARE = "TUTTI_GPU_SHARE"
"""The environment variable that says how much of a card was booked for this process."""

_RESIDENTS: list[Any] = []


def default_device() -> Device:
    """A GPU that was booked is used, or refused. Without a booking, the GPU is used if torch sees one."""
    share = float(os.getenv(SHARE) or torch.cuda.is_available())
    if not share:
        return Cpu()
    require_gpu()
    return Gpu(share)


def require_gpu() -> None:
    if problem := gpu_problem():
        raise MachineError(f"The GPU cannot be used. {problem}")


def resident[Loader: Callable[..., Any]](load: Loader) -> Loader:
    """A worker keeps what this loaded for its last shard, until `release`."""
    _RESIDENTS.append(lru_cache(maxsize=1)(load))
    return cast(Loader, _RESIDENTS[-1])


def release() -> None:
    """Free the models of a finished step, and hand their memory back to the card."""
    for load in _RESIDENTS:
        load.cache_clear()
    gc.collect()
    torch.cuda.empty_cache()
