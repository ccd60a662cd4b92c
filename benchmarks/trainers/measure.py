"""One clock for every toolkit: the times at which it reports its updates. Start-up counts for none of them."""

import os
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import CACHE
from benchmarks.trainers.engines import ENGINES, Case
from tutti.jobs.data.vocabulary import Vocabulary
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import metric

LEAST_UPDATES = 6


@dataclass(frozen=True)
class Timing:
    seconds: float
    tokens: int
    updates: int
    bleu: float | None = None

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds

    @classmethod
    def of(cls, reports: list[tuple[float, int]], bleu: float | None = None) -> "Timing":
        """From the first report to the last."""
        return cls(reports[-1][0] - reports[0][0], sum(tokens for _, tokens in reports[1:]), len(reports) - 1, bleu)


def speed(name: str, case: Case, seconds: float, warm: int = 3) -> Timing:
    """Over at least `LEAST_UPDATES` whole updates, after `warm` of them."""
    reports = []
    with TemporaryDirectory() as folder, closing(_updates(name, case, Path(folder))) as updates:
        for report in updates:
            reports.append(report)
            if len(reports) >= warm + LEAST_UPDATES and report[0] - reports[warm - 1][0] > seconds:
                break
    return Timing.of(reports[warm - 1 :])


def quality(name: str, case: Case) -> Timing:
    """The whole run, and its result's BLEU on dev."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        reports = list(_updates(name, case, folder))
        deque(_lines(ENGINES[name].translate(case, folder), case, folder), maxlen=0)
        ids = [[int(word) for word in line.split() if word.isdigit()] for line in read_lines(folder / "output")]
    target = Vocabulary.load(case.corpus / "vocabulary").target
    bleu = metric("bleu", MetricSettings(language=target.language))
    return Timing.of(reports, bleu.score(bleu.statistics(target.decode(ids), [read_lines(case.corpus / "dev.target")])))


def _updates(name: str, case: Case, folder: Path) -> Iterator[tuple[float, int]]:
    with closing(_lines(ENGINES[name].train(case, folder), case, folder)) as lines:
        for line in lines:
            if found := ENGINES[name].report.search(line):
                yield time.perf_counter(), int(found[1].replace(",", ""))


def _lines(command: list[object], case: Case, folder: Path) -> Iterator[str]:
    """A command's output as it comes. Closing this ends the command."""
    environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(case.threads))
    environment["PYTHONPATH"] = os.pathsep.join([str(CACHE.parent), *filter(None, [os.getenv("PYTHONPATH")])])
    environment["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # Sockeye reads back its own pickled state.
    environment |= {} if case.gpu else {"CUDA_VISIBLE_DEVICES": ""}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    latest = deque(maxlen=15)
    with subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, **streams) as process:
        try:
            for line in process.stdout:
                latest.append(line)
                yield line
            if process.wait():
                raise RuntimeError(f"{command[:3]} failed:\n{''.join(latest)}")
        finally:
            process.kill()
