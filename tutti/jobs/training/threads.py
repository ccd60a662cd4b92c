"""A CPU's threads gain more by each taking a task than by sharing each small operation."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")


class Threads:
    def __init__(self, count: int) -> None:
        self.allowed, self.count = torch.get_num_threads(), count
        self.pool = ThreadPoolExecutor(self.count)

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """If the tasks are fewer than the threads, each has several for its operations."""
        if self.count == 1 or len(tasks) == 1:
            return [task() for task in tasks]
        each = max(1, self.count // len(tasks))

        def run(task: Callable[[], T]) -> T:
            if torch.get_num_threads() != each:
                torch.set_num_threads(each)  # For this thread, and for those that have not yet used torch.
            return task()

        return list(self.pool.map(run, tasks))

    def close(self) -> None:
        self.pool.shutdown()
        torch.set_num_threads(self.allowed)
