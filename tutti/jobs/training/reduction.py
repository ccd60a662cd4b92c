"""All-reduce of the gradient while the backward pass goes on.

Torch's DistributedDataParallel overlaps the two in the same way, but cannot go on after a backward pass has failed,
as it does when one worker runs out of memory. Nor can it take threads, or a worker whose share of a batch is empty.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, distributed

from tutti.jobs.arrays import offsets_of
from tutti.jobs.training.batches import even_bounds
from tutti.jobs.training.ranks import gathered
from tutti.jobs.work import Group

BUCKET = 1 << 23
"""About as many numbers travel together."""


class Bucket(NamedTuple):
    weights: range
    flat: Tensor


class GradientSum:
    """One flat tensor, in buckets. A bucket that has been sent is complete, so a pass that starts again skips it."""

    def __init__(self, weights: Sequence[Tensor], group: Group) -> None:
        self.weights, self.group, sizes = weights, group, np.array([weight.numel() for weight in weights])
        self.flat, offsets = weights[0].new_zeros(int(sizes.sum())), offsets_of(sizes).tolist()
        self.views = [view.view_as(like) for view, like in zip(self.flat.split(sizes.tolist()), weights, strict=True)]
        count = 1 if group.size == 1 else min(len(weights), -(-len(self.flat) // BUCKET))
        spans = pairwise(even_bounds(sizes, count).tolist())
        self.buckets = [Bucket(range(first, end), self.flat[offsets[first] : offsets[end]]) for first, end in spans]
        self.unsent, self.ordered = deque(self.buckets), count == 1
        self.transfers: list[Any] = []
        self.arrivals: list[int] = []

    def zero(self) -> None:
        for bucket in self.unsent:
            bucket.flat.zero_()

    def add(self, gradients: Sequence[Tensor]) -> None:
        for bucket in self.unsent:
            self._add(bucket, gradients)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around an update's last backward pass: add and send each bucket as soon as it is its turn and it is whole."""
        arrived: dict[int, Tensor] = {}

        def arrive(index: int, gradient: Tensor) -> None:
            arrived[index] = gradient
            while self.unsent and all(each in arrived for each in self.unsent[0].weights):
                self._add(self.unsent[0], arrived)
                self._send()

        with ExitStack() as hooks:
            for index, weight in enumerate(self.weights if len(self.buckets) > 1 else ()):
                hooks.enter_context(weight.register_hook(partial(arrive, index)))
            yield
        self.arrivals = list(arrived)

    def finish(self) -> None:
        """Afterwards `flat` holds the sum over all workers."""
        while self.unsent and self.group.size > 1:
            self._send()
        while self.transfers:
            self.transfers.pop().wait()
        if not self.ordered:  # All must send in one order. From now on it is that of the first worker's backward pass.
            turns = {index: turn for turn, index in enumerate(gathered(self.arrivals, self.group)[0])}
            self.buckets.sort(key=lambda bucket: max(turns.get(index, len(turns)) for index in bucket.weights))
        self.unsent, self.ordered = deque(self.buckets), True

    def _add(self, bucket: Bucket, gradients: Sequence[Tensor] | dict[int, Tensor]) -> None:
        torch._foreach_add_([self.views[i] for i in bucket.weights], [gradients[i] for i in bucket.weights])

    def _send(self) -> None:
        self.transfers.append(distributed.all_reduce(self.unsent[0].flat, async_op=True))
        self.unsent.popleft()
