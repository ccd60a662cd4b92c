"""The training loop, for any member and any loss."""

import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from tutti.jobs.errors import JobError
from tutti.jobs.models.member import Member
from tutti.jobs.training.batches import Batch, Batches
from tutti.jobs.training.checkpoints import (
    Groups,
    RunState,
    Writer,
    add_checkpoint,
    drop_checkpoints_after,
    load_state,
    on_host,
    save_state,
)
from tutti.jobs.training.gradients import Gradients, TrainingLoss
from tutti.jobs.training.optimizer import Optimizer
from tutti.jobs.training.ranks import gathered, joined
from tutti.jobs.training.recipe import Recipe
from tutti.jobs.work import Work

Validate = Callable[[], dict[str, float]]

CURVE_POINTS = 8
LONGEST_UNSAVED = 600
"""Seconds after which the state from which a run would resume is saved without waiting for a checkpoint."""


class StopTraining(Exception):  # noqa: N818
    """Raised in validation to end the run, for the reason given, with the best weights so far."""


def fit(
    work: Work,
    member: Member,
    objective: TrainingLoss,
    batches: Batches,
    recipe: Recipe,
    validate: Validate,
    keep: int = 0,
    dev_loss: Callable[[], float] | None = None,
) -> RunState:
    """Train, or resume training, and leave the chosen weights in the member. Only the first worker has them.

    The latest `keep` checkpoints stay on disk. That is no part of the recipe, since it changes no result.
    Nor does `dev_loss`, which fills in the curve of a run with few checks on dev.
    """
    with (
        joined(work.group, member.device),
        Gradients(work, member, objective, recipe) as gradients,
        _catching_sigterm() as terminated,
    ):
        return Loop(work, member, gradients, batches, recipe, validate).run(terminated, keep, dev_loss)


@dataclass
class CurveSums:
    """Sums since the last point on the curves. They stay on the device until then."""

    totals: dict[str, Tensor | float] = field(default_factory=lambda: defaultdict(float))
    norms: list[Tensor] = field(default_factory=list)
    count: float = 0.0
    tokens: int = 0
    since: float = field(default_factory=time.perf_counter)


class Loop:
    def __init__(
        self, work: Work, member: Member, gradients: Gradients, batches: Batches, recipe: Recipe, validate: Validate
    ) -> None:
        self.work, self.member, self.network, self.gradients = work, member, member.network, gradients
        self.batches, self.recipe, self.validate = batches, recipe, validate
        self.leads = work.group.rank == 0
        self.weights, self.optimizer = member.weights(), Optimizer(member, recipe)
        self.best = on_host(self.weights) if self.leads else {}
        self.state_path = work.scratch / "state.safetensors"
        self.state, self.sums, self.writer = RunState(), CurveSums(), Writer()
        self.saved_at = time.monotonic()

    @property
    def tensors(self) -> Groups:
        """The live tensors that a resumed run needs."""
        return {"weights": self.weights, "optimizer": self.optimizer.state, "best": self.best}

    def run(self, terminated: threading.Event, keep: int, dev_loss: Callable[[], float] | None = None) -> RunState:
        self._start()
        with self.writer:
            while self.state.updates < self.recipe.updates and not self.state.stopped:
                self.update(self.batches[self.state.updates])
                if dev_loss and self.leads:
                    self._fill_curve(dev_loss)
                self._after_update(terminated, keep)
        if self.leads:
            self.member.load_weights(self.best)
        self.network.eval()
        return self.state

    def update(self, batch: Batch) -> None:
        """Nothing here waits for the device, unless the loss is scaled."""
        update = self.state.updates + 1
        for name, value in self.gradients.compute(batch, update).items():
            self.sums.totals[name] += value
        self.sums.norms.append(self.gradients.clip())
        self.optimizer.step(self.gradients.of, self.recipe.rate(update), self.gradients.threads)
        self.sums.count += self.gradients.objective.count(batch)
        self.sums.tokens += batch.tokens
        self.state.updates = update

    def _start(self) -> None:
        if self.state_path.exists():
            self.state = load_state(self.state_path, self.tensors)
            self.work.note(f"Resumed at update {self.state.updates:,}.", lasting=False)
        elif self.recipe.validate_start:
            self._check_dev()
        if self.leads:
            drop_checkpoints_after(self.work.folder, self.state.updates)
        self.network.train()
        self.sums = CurveSums()

    def _after_update(self, terminated: threading.Event, keep: int) -> None:
        """Do what is due after an update. Every worker reaches the same decisions."""
        recipe, update = self.recipe, self.state.updates
        self.work.progress(update, recipe.updates, "updates")
        checks, keeps = self._due(recipe.validate_every), self._due(recipe.checkpoint_every)
        alarms = terminated.is_set(), time.monotonic() - self.saved_at > LONGEST_UNSAVED
        leaves, overdue = map(any, zip(*gathered(alarms, self.work.group), strict=True))
        if not (checks or keeps or leaves or overdue or self._due(min(100, max(10, recipe.updates // 100)))):
            return
        self._log()
        if checks:
            self._check_dev()
        saves = leaves or overdue or (keeps and time.monotonic() - self.saved_at >= recipe.seconds_between_states)
        self._save(keep if keeps or self.state.stopped else 0, saves)
        if leaves:
            self.writer.wait()
            gathered(None, self.work.group)  # Nobody leaves before the state is on disk.
            raise SystemExit(128 + signal.SIGTERM)
        self.sums = CurveSums()

    def _due(self, interval: int) -> bool:
        return self.state.updates % interval == 0 or self.state.updates == self.recipe.updates

    def _log(self) -> None:
        """Add a point to the curves. This comes before every save, so nothing that is not finite reaches the disk."""
        sums, update = self.sums, self.state.updates
        everyone = gathered({name: float(value) for name, value in sums.totals.items()}, self.work.group)
        curves = {name: sum(own.get(name, 0.0) for own in everyone) / sums.count for name in everyone[0]}
        curves["gradient_norm"] = torch.stack(sums.norms).mean().item()
        size = torch.nn.utils.get_total_norm(self.weights.values()).item()
        if not all(map(math.isfinite, [*curves.values(), size])):
            raise JobError(
                f"The loss is not finite by update {update:,}. Lower learning_rate from "
                f"{self.recipe.learning_rate:.2g}, or lengthen warmup. Its good checkpoints stay in {self.work.folder}."
            )
        speed = sums.tokens / (time.perf_counter() - sums.since)
        self.work.log(update, **curves, learning_rate=self.recipe.rate(update), tokens_per_second=speed)

    def _fill_curve(self, dev_loss: Callable[[], float]) -> None:
        interval = max(10, self.recipe.updates // CURVE_POINTS)
        if interval < self.recipe.validate_every and self._due(interval) and not self._due(self.recipe.validate_every):
            self.network.eval()
            self.work.log(self.state.updates, dev_loss=dev_loss())
            self.network.train()

    def _check_dev(self) -> None:
        if self.leads:
            self.network.eval()
            try:
                with torch.no_grad():
                    self._note_scores(self.validate())
            except StopTraining as stop:
                self.state.stopped = str(stop)
            self.network.train()
        self.state = state = gathered(self.state, self.work.group)[0]
        if state.stopped:
            self.work.note(f"Stopped at update {state.updates:,} of {self.recipe.updates:,}. {state.stopped}")

    def _note_scores(self, scores: dict[str, float]) -> None:
        state, merit = self.state, self.recipe.merit(scores)
        self.work.log(state.updates, **scores)
        improved = state.best_merit is None or merit > state.best_merit
        # Of equals the later has learnt more, but the starting weights must be beaten.
        ties = merit == state.best_merit and state.chosen_update != 0
        if improved or ties or self.recipe.criterion is None:
            state.chosen_update, state.scores = state.updates, scores
            for name, weight in self.weights.items():
                self.best[name].copy_(weight)
        state.best_merit = merit if improved else state.best_merit
        state.checks_since_best = 0 if improved else state.checks_since_best + 1
        if state.checks_since_best == self.recipe.patience and state.updates < self.recipe.updates:
            raise StopTraining(f"Dev did not improve in {state.checks_since_best} checks.")

    def _save(self, keep: int, resumable: bool) -> None:
        """A checkpoint if any are kept, and then the state from which the run would resume."""
        state = replace(self.state)

        def write(groups: Groups) -> None:
            if keep:
                add_checkpoint(self.work.folder, state.updates, groups["weights"], keep)
            if resumable:
                save_state(self.state_path, state, groups)

        if self.leads and (keep or resumable):
            self.writer.start(write, self.tensors if resumable else {"weights": self.weights})
        self.saved_at = time.monotonic() if resumable else self.saved_at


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
