"""Batches within a budget of tokens, and a batch for each thread."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from tutti.jobs.decoding.inference import Frozen

T = TypeVar("T")


def batch_budget(networks: Sequence[Frozen]) -> int:
    """As many target tokens as fill a fixed share of the device's memory with their keys and values."""
    numbers = sum(2 * frozen.network.shape.decoder_layers * frozen.network.shape.width for frozen in networks)
    if networks[0].device.type == "cpu":
        return min(1 << 15, (1 << 26) // numbers)
    return min(1 << 19, torch.cuda.get_device_properties(networks[0].device).total_memory // 32 // numbers)


def map_batches(function: Callable[[list[int]], T], sizes: Sequence[int], budget: int, frozen: Frozen) -> list[T]:
    """Call `function` on batches of indices of like size, each of about the budget or less.

    On a CPU each thread takes whole batches, which wastes less than sharing every small operation.
    """
    threads = torch.get_num_threads() if frozen.device.type == "cpu" else 1
    batches = plan_batches(sizes, budget, threads)

    def run(batch: list[int]) -> T:
        with torch.inference_mode(), torch.autocast(frozen.device.type, torch.bfloat16, enabled=frozen.bf16):
            return function(batch)

    if threads == 1 or len(batches) < 2:
        return [run(batch) for batch in batches]
    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(run, batches))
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


def chunks(rows: int, logits_a_row: int, device: torch.device) -> list[slice]:
    """Rows to take through the output layer together, so that their logits stay in a CPU's cache or a GPU's memory."""
    size = max(96, (1 << 20 if device.type == "cpu" else 1 << 28) // logits_a_row)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
