"""Judges a model that does not translate by the probability that it gives to real translations."""

from pathlib import Path
from typing import Any

from tutti.jobs.files import write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.nbest import NBest
from tutti.jobs.work import SUMMARY, Work


def likelihood(work: Work, *, feature: Any, source: Path, reference: Path) -> None:
    """For each sentence, and not each token, so that models with different vocabularies compare."""
    lists = NBest.of([[line] for line in read_lines(reference)], read_lines(source))
    write_json(work.folder / SUMMARY, {"logprob": float(feature.load()(lists)["logprob"].mean())})
