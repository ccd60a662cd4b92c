"""Steps that do no work. Run as a module, this is the `tutti` command with one more kind."""

import os
import time
from pathlib import Path

from tutti.jobs.files import write_json
from tutti.jobs.work import Work
from tutti.orchestrator.planning.graph import Job

HOLD = Job("hold", "benchmarks.orchestration.stand_ins:hold", neural=True)
REPORT = Job("report", "benchmarks.orchestration.stand_ins:report")


def hold(work: Work, *, seconds: float, after: list[Path]) -> None:
    start = time.time()
    time.sleep(seconds)
    booking = {"gpu": os.environ["CUDA_VISIBLE_DEVICES"], "start": start, "end": time.time()}
    write_json(work.folder / "booking.json", booking)


def report(work: Work, *, number: int) -> None:
    work.log(1, train_loss=number)


if __name__ == "__main__":
    from tutti.orchestrator.cli import main
    from tutti.orchestrator.planning.kinds.system import Entry, Kind, Product
    from tutti.orchestrator.planning.kinds.table import KINDS

    class StandIn(Entry):
        number: int

    KINDS["stand-in"] = Kind(StandIn, lambda context, entry: Product(steps=(context.add(REPORT, number=entry.number),)))
    main()
