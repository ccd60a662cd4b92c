"""The workers that train one network together. Each holds all of it and takes a share of each batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch.distributed as distributed
from torch import Tensor

from tutti.jobs.models.device import Device
from tutti.jobs.work import Group

TIMEOUT = timedelta(hours=2)
"""The others wait while the first worker validates and saves."""


@contextmanager
def joined(group: Group, device: Device) -> Iterator[None]:
    """It may be entered again from within."""
    if group.size == 1 or distributed.is_initialized():
        yield
        return
    store = distributed.FileStore(str(group.rendezvous), group.size)  # type: ignore[attr-defined]
    distributed.init_process_group(device.backend, store=store, rank=group.rank, world_size=group.size, timeout=TIMEOUT)
    try:
        yield
    except BaseException:
        # Under NCCL a clean end waits for the other workers, which may be waiting for this one.
        distributed.group.WORLD.abort()  # type: ignore[union-attr]
        raise
    finally:
        distributed.destroy_process_group()


def add_up(tensor: Tensor, group: Group) -> Tensor:
    """In place, the sum over all workers."""
    if group.size > 1:
        distributed.all_reduce(tensor)
    return tensor


def gathered[T](value: T, group: Group) -> list[T]:
    """Every worker's value, by rank. It travels between hosts, so no GPU is waited for."""
    values = [value] * group.size
    if group.size > 1:
        distributed.all_gather_object(values, value)
    return values
