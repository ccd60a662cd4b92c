"""Following a member's training from outside, by its events in the store."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.support.toy import wait_for
from tutti.jobs.work import read_events

eventually = partial(wait_for, seconds=900, pause=1)


@dataclass
class Training:
    """The member of a store that trains for this many updates."""

    store: Path
    updates: int

    def attempts(self):
        """For each attempt, the counts of updates that it has reported."""
        for folder in [*self.store.glob("work/*/*"), *self.store.glob("steps/*")]:
            found = []
            for event in read_events(folder)[0]:
                if event["event"] == "start":
                    found.append([])
                elif (event.get("unit"), event.get("total")) == ("updates", self.updates):
                    found[-1].append(event["done"])
            if any(found):
                return [counts for counts in found if counts]
        return []

    def passes(self, count):
        return eventually(lambda: next((counts[-1] for counts in self.attempts() if counts[-1] > count), None))

    def resumes_at(self, attempt=1):
        return eventually(lambda: self.attempts()[attempt:])[0][0]
