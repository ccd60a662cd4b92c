"""Notices workers that live on but do nothing, as on a hung NFS call. Ray notices only those that die.

It goes by the time that a worker spends computing, since a healthy job may report nothing for hours.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import psutil

from tutti.jobs.errors import InputError

if TYPE_CHECKING:
    from tutti.orchestrator.execution.cluster import Question, WorkerGroup

VARIABLE = "TUTTI_FROZEN_SECONDS"
FROZEN_SECONDS = 600
LOOKS = 5
"""Counting looks, and not time, keeps a driver that was suspended from blaming its workers."""
BACKGROUND_SHARE = 0.05
"""Ray's own threads take up to this much of a core in a worker whose job is stuck."""


class Pulse(NamedTuple):
    main_seconds: float
    """Of the thread that runs the job."""
    all_seconds: float
    """Of every thread, and of the processes that the job started."""
    is_held: bool
    """Stopped, or waiting for a disk."""


def pulse(pid: int) -> Pulse:
    """Runs on the worker's node, in another process."""
    process = psutil.Process(pid)
    main = sum(thread.user_time + thread.system_time for thread in process.threads() if thread.id == pid)
    seconds = 0.0
    for each in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):
            seconds += sum(each.cpu_times()[:4])
    return Pulse(main, seconds, process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_DISK_SLEEP))


def patience() -> float:
    with suppress(ValueError):
        if (seconds := float(os.environ.get(VARIABLE, FROZEN_SECONDS))) > 0:
            return seconds
    raise InputError("This should be a number of seconds above 0, or `inf`.", VARIABLE)


@dataclass
class _Observation:
    looked: float
    question: "Question[Pulse] | None" = None
    pulses: list[Pulse | None] = field(default_factory=list)
    still_looks: int = 0


@dataclass
class Watchdog:
    seconds: float = field(default_factory=patience)
    _observed: dict["WorkerGroup", _Observation] = field(default_factory=dict)

    def forget(self, group: "WorkerGroup") -> None:
        self._observed.pop(group, None)

    def frozen(self, busy: Iterable["WorkerGroup"]) -> dict["WorkerGroup", list[int]]:
        """The groups that have stood still for too long, each with the ranks that are to blame."""
        now, found = time.monotonic(), {}
        for group in busy:
            seen = self._observed.setdefault(group, _Observation(now))
            if now - seen.looked < self.seconds / LOOKS:
                continue
            if seen.question:
                pulses = [answer if isinstance(answer, Pulse) else None for answer in seen.question.answers()]
                ranks = self._stuck(seen.pulses or [None] * len(pulses), pulses)
                seen.pulses, seen.still_looks = pulses, seen.still_looks + 1 if ranks else 0
                if seen.still_looks >= LOOKS:
                    found[group] = ranks
            seen.looked, seen.question = now, group.ask(pulse)
        return found

    def _stuck(self, before: list[Pulse | None], after: list[Pulse | None]) -> list[int]:
        """A rank may be idle while it waits for another that works. A node that gives no answer counts as held."""
        idle = [rank for rank, pair in enumerate(zip(before, after, strict=True)) if self._is_idle(*pair)]
        held = [rank for rank in idle if (latest := after[rank]) is None or latest.is_held]
        return held or (idle if len(idle) == len(after) else [])

    def _is_idle(self, before: Pulse | None, after: Pulse | None) -> bool:
        if before is None or after is None:
            return after is None
        background = BACKGROUND_SHARE * self.seconds / LOOKS
        return after.main_seconds == before.main_seconds and after.all_seconds - before.all_seconds < background
