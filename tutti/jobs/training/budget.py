"""Turning `minutes` into a size and a number of epochs.

The speed is measured once and the choice is kept. So the clock has no say in the run itself, which resumes exactly.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tutti.jobs.files import read_json, write_json
from tutti.jobs.models.member import Member
from tutti.jobs.models.settings import Shape
from tutti.jobs.training import defaults
from tutti.jobs.training.batches import Examples
from tutti.jobs.training.course import Course, trained_size
from tutti.jobs.training.gradients import Gradients
from tutti.jobs.training.optimizer import Optimizer
from tutti.jobs.training.ranks import gathered
from tutti.jobs.training.settings import LanguageModelSettings
from tutti.jobs.work import Work

FOR_UPDATES = 0.95
"""The rest goes to checks on dev and to checkpoints."""
ROUNDS, ROUND_SHARE, LONGEST_ROUND = 4, 0.007, 30
"""Speed depends on the size and the batch, which depend on the speed. Each round takes this share, or these seconds."""
FIRST_GUESS = 1e6
"""Tokens in a run, few enough for a small batch."""


@dataclass
class Budget:
    work: Work
    settings: LanguageModelSettings
    examples: Examples
    member_for: Callable[[LanguageModelSettings], Member]
    shape_for: Callable[[LanguageModelSettings], Shape] | None
    """None if the run continues a member, whose shape it keeps."""

    def settled(self) -> LanguageModelSettings:
        """The settings that fill the time. All workers call it, and the first one's clock counts."""
        path, leads = self.work.scratch / "budget.json", self.work.group.rank == 0
        if not (changes := self._agreed(leads and path.exists() and read_json(path))):
            changes = self._measure()
            if leads:
                write_json(path, changes)
        return self.settings.model_copy(update=changes)

    def _measure(self) -> dict[str, Any]:
        seconds, started = 60 * (self.settings.minutes or 0), time.monotonic()
        member = self.member_for(self.settings.model_copy(update=(changes := self._shape(0, 1)[0])))
        changes |= self._length(FIRST_GUESS, trained_size(member))
        for _ in range(ROUNDS):
            member = self.member_for(trial := self.settings.model_copy(update=changes))
            speed = self._speed(trial, member, min(ROUND_SHARE * seconds, LONGEST_ROUND))
            tokens = speed * max(self._agreed(seconds - (time.monotonic() - started)) * FOR_UPDATES, 0)
            weights = self.shape_for(trial).weights if self.shape_for else 1
            shape, new_weights = self._shape(tokens, weights)
            size = trained_size(member) * new_weights // weights
            before, changes = changes, shape | self._length(tokens * weights / new_weights, size)
            if changes == before | {"epochs": changes["epochs"]} and 0.6 < changes["epochs"] / before["epochs"] < 1.6:
                break
        return changes

    def _shape(self, tokens: float, weights: int) -> tuple[dict[str, Any], int]:
        """The largest size that can be trained well, if the time is enough for so many tokens through `weights`."""
        if not self.shape_for or self.settings.preset != "auto":
            return {}, weights
        sizes = [
            (each, self.shape_for(self.settings.model_copy(update=each)).weights)
            for each in defaults.suitable_sizes(self.settings, self.examples.tokens)
        ]
        fitting = [(each, size) for each, size in sizes if tokens * weights / size >= defaults.TOKENS_A_WEIGHT * size]
        return (fitting or sizes[:1])[-1]

    def _length(self, tokens: float, parameters: int) -> dict[str, Any]:
        """For the time in which so many tokens can take one pass."""
        settings, corpus, continues = self.settings, self.examples.tokens, self.shape_for is None
        epochs, most = max(tokens, 1) / corpus, defaults.given(settings.epochs, defaults.MOST_EPOCHS)
        if settings.updates:
            most = defaults.foreseen_epochs(settings, corpus, continues)
        consistency = defaults.choose_consistency(settings, min(epochs / 2, most), corpus, parameters, continues)
        changes = {"epochs": min(epochs / defaults.passes(consistency), most), "consistency": consistency}
        if settings.updates:  # It counts the batches that the run would have had without `minutes`.
            usual = defaults.choose_epochs(settings, corpus, continues) * corpus
            changes["batch_tokens"] = defaults.choose_batch_tokens(settings, usual)
        return changes

    def _speed(self, settings: LanguageModelSettings, member: Member, seconds: float) -> float:
        """Tokens a second through one pass. At a learning rate of zero, the member stays as it is."""
        course = Course.of(settings, member, self.examples, dev_tokens=1, continues=self.shape_for is None)
        optimizer, times = Optimizer(member, course.recipe), list[float]()
        member.network.train()
        with Gradients(self.work, member, course.loss, course.recipe) as gradients:
            while len(times) < 3 or times[-1] - times[0] < seconds:  # The first update loads and compiles code.
                gradients.compute(course.batches[len(times)], update=1)
                optimizer.step(gradients.of, 0.0, gradients.threads)
                gradients.clip().item()  # Waits for the device.
                times.append(self._agreed(time.monotonic()))
        member.network.eval()
        tokens = course.tokens / course.recipe.updates * defaults.passes(course.loss.consistency)
        return tokens * (len(times) - 1) / (times[-1] - times[0])

    def _agreed[T](self, value: T) -> T:
        return gathered(value, self.work.group)[0]
