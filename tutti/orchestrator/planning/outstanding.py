"""Which of a plan's steps are still to be done."""

from collections.abc import Iterable

from tutti.orchestrator.planning.graph import Step
from tutti.orchestrator.store.inventory import Inventory


class Outstanding:
    """The steps must come in order, with all that they need."""

    def __init__(self, steps: Iterable[Step], inventory: Inventory) -> None:
        steps = list(steps)
        self.readers: dict[str, Step] = {}
        """For a training step, the unfinished step that needs the most of its checkpoints."""
        for step in sorted((step for step in steps if step.checkpoints), key=lambda step: step.checkpoints):
            if not inventory.is_done(step.key):
                self.readers[step.member.key] = step
        self.certain: set[str] = set()
        self.possible: set[str] = set()
        """Whole steps whose inputs will be rebuilt. They run only if those come out with other bytes."""
        for step in steps:
            if inventory.damage(step.key) or inventory.lacks_checkpoints(step.key, self.checkpoints(step.key)):
                self.certain.add(step.key)
            elif any(need.key in self for need in step.needs):
                self.possible.add(step.key)
            elif inventory.is_stale(step.key):
                self.certain.add(step.key)

    def checkpoints(self, key: str) -> int:
        return self.readers[key].checkpoints if key in self.readers else 0

    def __contains__(self, key: str) -> bool:
        return key in self.certain or key in self.possible
