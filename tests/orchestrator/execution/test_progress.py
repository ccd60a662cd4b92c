import time
from types import SimpleNamespace

import pytest
from rich.console import Console

from tutti.orchestrator.execution import progress
from tutti.orchestrator.execution.states import State, StepRun


@pytest.mark.parametrize(
    ("ago", "pace"), [(0, "1/2 shards, 0.1/s, 00:10 left"), (600, "1/2 shards, unchanged for 10:0")]
)
def test_a_step_that_stands_still_promises_no_end(ago, pace, monkeypatch):
    monkeypatch.setattr(progress, "PLAIN_SECONDS", -1)
    console, run = Console(record=True, force_terminal=False), StepRun(SimpleNamespace(label="align"), State.RUNNING)
    last = time.time() - ago
    run.advance(0, 2, "shards", at=last - 10)
    run.advance(1, 2, "shards", at=last)
    shown = progress.Progress(console)
    shown.changed(run)
    shown.tick()
    assert f"running align: {pace}" in console.export_text()
