"""Steps that do no work. Run as a module, this is the `tutti` command with one more kind."""

import os
import shutil
import time
from pathlib import Path

from tutti.jobs.decoding.specs import ModelScore
from tutti.jobs.files import write_json
from tutti.jobs.work import SUMMARY, Work
from tutti.orchestrator.planning.graph import Job

HOLD = Job("hold", "benchmarks.orchestration.stand_ins:hold", neural=True)
REPORT = Job("report", "benchmarks.orchestration.stand_ins:report")
JUDGE = Job("judge", "benchmarks.orchestration.stand_ins:judge")


def hold(work: Work, *, seconds: float, after: list[Path]) -> None:
    start = time.time()
    time.sleep(seconds)
    booking = {"gpu": os.environ["CUDA_VISIBLE_DEVICES"], "start": start, "end": time.time()}
    write_json(work.folder / "booking.json", booking)


def report(work: Work, *, number: float) -> None:
    work.log(1, train_loss=number)
    write_json(work.folder / SUMMARY, {"logprob": -abs(number - 0.3)})


def judge(work: Work, *, feature: ModelScore, **_: Path) -> None:
    shutil.copyfile(feature.member / SUMMARY, work.folder / SUMMARY)


if __name__ == "__main__":
    from tutti.orchestrator.cli import main
    from tutti.orchestrator.planning import systems
    from tutti.orchestrator.planning.kinds.system import Context, Entry, Kind, Product
    from tutti.orchestrator.planning.kinds.table import KINDS

    class StandIn(Entry):
        number: float = 0

    def plan(context: Context, entry: StandIn) -> Product:
        folder = context.add(REPORT, number=entry.number)
        return Product(steps=(folder,), feature=ModelScore(member=folder))

    KINDS["stand-in"], systems.LIKELIHOOD = Kind(StandIn, plan), JUDGE
    main()
