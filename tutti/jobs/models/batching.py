"""Batches within a budget of tokens, and a batch for each thread."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain

import torch

from tutti.jobs.models.device import Device
from tutti.jobs.models.memory import in_halves


class Threads:
    """A CPU's threads gain more by each taking a task than by sharing each small operation."""

    def __init__(self, count: int) -> None:
        self.allowed, self.count, self.pool = torch.get_num_threads(), count, ThreadPoolExecutor(count)

    def run[T](self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """If the tasks are fewer than the threads, each has several for its operations."""
        if self.count == 1 or len(tasks) < 2:
            return [task() for task in tasks]
        each = max(1, self.count // len(tasks))

        def run(task: Callable[[], T]) -> T:
            if torch.get_num_threads() != each:
                torch.set_num_threads(each)  # For this thread, and for those that have not yet used torch.
            return task()

        return list(self.pool.map(run, tasks))

    def close(self) -> None:
        self.pool.shutdown()
        if self.count > 1:
            torch.set_num_threads(self.allowed)


def map_batches[T](
    function: Callable[[list[int]], T], sizes: Sequence[int], budget: int, device: Device, half: bool
) -> list[T]:
    """Call `function` on batches of indices of like size, each of about the budget or less.

    A batch for which the memory does not suffice is taken again in smaller ones.
    """

    def run(batch: list[int]) -> list[T]:
        with device.inference(half):
            return in_halves(function, batch)

    with closing(Threads(device.threads)) as threads:
        return list(chain(*threads.run([partial(run, batch) for batch in plan_batches(sizes, budget, threads.count)])))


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
