"""Batches within a budget of tokens, and a batch for each thread."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from tutti.jobs.models.device import Device
from tutti.jobs.models.memory import in_halves

T = TypeVar("T")


def map_batches(
    function: Callable[[list[int]], T], sizes: Sequence[int], budget: int, device: Device, half: bool
) -> list[T]:
    """Call `function` on batches of indices of like size, each of about the budget or less.

    A batch for which the memory does not suffice is taken again in smaller ones.
    """
    threads = device.threads
    batches = plan_batches(sizes, budget, threads)

    def run(batch: list[int]) -> list[T]:
        with device.inference(half):
            return in_halves(function, batch)

    if threads == 1 or len(batches) < 2:
        return [result for batch in batches for result in run(batch)]
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads) as pool:
            return [result for results in pool.map(run, batches) for result in results]
    finally:
        torch.set_num_threads(threads)


def plan_batches(sizes: Sequence[int], budget: int, threads: int) -> list[list[int]]:
    """Equal shares of the work, as many for each thread. The largest go first, so a lack of memory shows at once."""
    total = sum(sizes)
    shares = math.ceil(total / budget / threads) * threads
    batches: list[list[int]] = []
    done, current = 0, -1
    for index in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        share = done * shares // total
        # Attention may pad all items to the first, so a giant gets few companions.
        if share != current or len(batches[-1]) * sizes[batches[-1][0]] > 3 * budget:
            batches.append([])
        batches[-1].append(index)
        done, current = done + sizes[index], share
    return batches
