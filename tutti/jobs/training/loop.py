"""The training loop, for any objective."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor

from tutti.jobs.errors import JobError
from tutti.jobs.models.member import Member
from tutti.jobs.training.batches import Batch, Batches
from tutti.jobs.training.checkpoints import Outcome, add_checkpoint, drop_checkpoints_after, load_state, save_state
from tutti.jobs.training.gradients import Gradients, Objective
from tutti.jobs.training.optimizer import Optimizer
from tutti.jobs.training.ranks import gathered, joined
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

Validate = Callable[[], dict[str, float]]

LONGEST_UNSAVED = 600
"""Seconds after which the state from which a run would resume is saved without waiting for a checkpoint."""


class Stop(Exception):  # noqa: N818
    """Raised in validation to end the run, for the reason given, with the best weights so far."""


def fit(
    work: Work,
    member: Member,
    objective: Objective,
    batches: Batches,
    recipe: Recipe,
    validate: Validate,
    keep: int = 0,
) -> Outcome:
    """Train, or resume training, and leave the chosen weights in the member. Only the first worker has them.

    The latest `keep` checkpoints stay on disk. That is no part of the recipe, since it changes no result.
    """
    with (
        joined(work.group, member.network.device),
        Gradients(work, member.network, objective, recipe) as gradients,
        _catching_sigterm() as terminated,
    ):
        return Loop(work, member, gradients, batches, recipe, validate).run(terminated, keep)


@dataclass
class Tally:
    """Sums since the last point on the curves. They stay on the device until then."""

    sums: dict[str, Tensor | float] = field(default_factory=lambda: defaultdict(float))
    norms: list[Tensor] = field(default_factory=list)
    count: float = 0.0
    tokens: int = 0
    since: float = field(default_factory=time.perf_counter)


class Loop:
    def __init__(
        self, work: Work, member: Member, gradients: Gradients, batches: Batches, recipe: Recipe, validate: Validate
    ) -> None:
        self.work, self.network, self.gradients = work, member.network, gradients
        self.batches, self.recipe, self.validate = batches, recipe, validate
        self.leads = work.group.rank == 0
        self.optimizer = Optimizer(self.network, recipe)
        self.best = {name: weight.to("cpu", copy=True) for name, weight in self.weights.items() if self.leads}
        self.state_path = work.scratch / "state.safetensors"
        self.outcome, self.tally = Outcome(), Tally()
        self.saved_at = time.monotonic()

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.network.state_dict()

    @property
    def state(self) -> dict[str, dict[str, Tensor]]:
        """The live tensors that a resumed run needs."""
        return {"weights": self.weights, "optimizer": self.optimizer.state, "best": self.best}

    def run(self, terminated: threading.Event, keep: int) -> Outcome:
        self._start()
        while self.outcome.updates < self.recipe.updates and not self.outcome.stopped:
            self.update(self.batches[self.outcome.updates])
            self._attend(terminated, keep)
        if self.leads:
            self.network.load_state_dict(self.best)
        self.network.eval()
        return self.outcome

    def update(self, batch: Batch) -> None:
        """Nothing here waits for the device."""
        update = self.outcome.updates + 1
        for name, value in self.gradients.compute(batch, update).items():
            self.tally.sums[name] += value
        self.tally.norms.append(self.gradients.clip())
        self.optimizer.step(self.gradients.of, self.recipe.rate(update), self.gradients.threads)
        self.tally.count += self.gradients.objective.count(batch)
        self.tally.tokens += batch.tokens
        self.outcome.updates = update

    def _start(self) -> None:
        if self.state_path.exists():
            self.outcome = load_state(self.state_path, self.state)
            self.work.note(f"Resumed at update {self.outcome.updates:,}.", lasting=False)
        elif self.recipe.validate_start:
            self._check_dev()
        if self.leads:
            drop_checkpoints_after(self.work.folder, self.outcome.updates)
        self.network.train()
        self.tally = Tally()

    def _attend(self, terminated: threading.Event, keep: int) -> None:
        """Do what is due after an update. Every worker reaches the same decisions."""
        recipe, update = self.recipe, self.outcome.updates
        self.work.progress(update, recipe.updates, "updates")
        checks, keeps = self._due(recipe.validate_every), self._due(recipe.checkpoint_every)
        alarms = terminated.is_set(), time.monotonic() - self.saved_at > LONGEST_UNSAVED
        leaves, overdue = map(any, zip(*gathered(alarms, self.work.group), strict=True))
        if not (checks or keeps or leaves or overdue or self._due(min(100, max(10, recipe.updates // 100)))):
            return
        self._log()
        if checks:
            self._check_dev()
        if self.leads and (keeps or self.outcome.stopped) and keep:
            add_checkpoint(self.work.folder, update, self.weights, keep)
        if leaves or overdue or (keeps and time.monotonic() - self.saved_at >= recipe.seconds_between_states):
            self._save()
        if leaves:
            gathered(None, self.work.group)  # Nobody leaves before the state is on disk.
            raise SystemExit(128 + signal.SIGTERM)
        self.tally = Tally()

    def _due(self, interval: int) -> bool:
        return self.outcome.updates % interval == 0 or self.outcome.updates == self.recipe.updates

    def _log(self) -> None:
        """Add a point to the curves. This comes before every save, so nothing that is not finite reaches the disk."""
        tally, update = self.tally, self.outcome.updates
        everyone = gathered({name: float(value) for name, value in tally.sums.items()}, self.work.group)
        curves = {name: sum(sums.get(name, 0.0) for sums in everyone) / tally.count for name in everyone[0]}
        curves["gradient_norm"] = torch.stack(tally.norms).mean().item()
        size = torch.nn.utils.get_total_norm(self.weights.values()).item()
        if not all(map(math.isfinite, [*curves.values(), size])):
            raise JobError(
                f"The loss is not finite by update {update:,}. Lower learning_rate from "
                f"{self.recipe.learning_rate:.2g}, or lengthen warmup. Its good checkpoints stay in {self.work.folder}."
            )
        speed = tally.tokens / (time.perf_counter() - tally.since)
        self.work.log(update, **curves, learning_rate=self.recipe.rate(update), tokens_per_second=speed)

    def _check_dev(self) -> None:
        if self.leads:
            self.network.eval()
            try:
                with torch.no_grad():
                    self._judge(self.validate())
            except Stop as stop:
                self.outcome.stopped = str(stop)
            self.network.train()
        self.outcome = outcome = gathered(self.outcome, self.work.group)[0]
        if outcome.stopped:
            self.work.note(f"Stopped at update {outcome.updates:,} of {self.recipe.updates:,}. {outcome.stopped}")

    def _judge(self, scores: dict[str, float]) -> None:
        outcome, merit = self.outcome, self.recipe.merit(scores)
        self.work.log(outcome.updates, **scores)
        improved = outcome.best_merit is None or merit > outcome.best_merit
        # Of equals the later has learnt more, but the starting weights must be beaten.
        ties = merit == outcome.best_merit and outcome.chosen_update != 0
        if improved or ties or self.recipe.criterion is None:
            outcome.chosen_update, outcome.scores = outcome.updates, scores
            for name, weight in self.weights.items():
                self.best[name].copy_(weight)
        outcome.best_merit = merit if improved else outcome.best_merit
        outcome.checks_since_best = 0 if improved else outcome.checks_since_best + 1
        if outcome.checks_since_best == self.recipe.patience and outcome.updates < self.recipe.updates:
            raise Stop(f"Dev did not improve in {outcome.checks_since_best} checks.")

    def _save(self) -> None:
        if self.leads:
            save_state(self.state_path, self.outcome, self.state)
        self.saved_at = time.monotonic()


@contextmanager
def _catching_sigterm() -> Iterator[threading.Event]:
    """An event that SIGTERM sets. Python delivers signals to the main thread alone."""
    received = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)
