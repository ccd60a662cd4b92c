"""The job that chooses an ensemble's members on dev."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import TargetName, metric_key, metric_sign
from tutti.jobs.metrics.tuning_metric import TuningMetric
from tutti.jobs.work import SUMMARY, Work

Subset = tuple[int, ...]


def select_members(
    work: Work,
    *,
    system: Decoder,
    dev_source: Path,
    dev_references: tuple[Path, ...],
    metric: MetricSettings,
    by: TargetName = "bleu",
) -> None:
    """From the best member down, keep each one that improves the score. All of them together are tried too.

    That is at most two decodings a member, where trying every subset would mostly fit the noise of dev.
    """
    trial = partial(_try_subset, system, dev_source, dev_references, metric, by)
    sign, key = metric_sign(by), metric_key(by)
    merits: dict[Subset, float] = {}

    def run(stage: str, subsets: Sequence[Subset]) -> None:
        new = [subset for subset in dict.fromkeys(subsets) if subset not in merits]
        for subset, folder in zip(new, work.map(stage, trial, new), strict=True):
            merits[subset] = sign * read_json(folder / f"{key}.json")

    everyone = tuple(range(len(system.members)))
    run("alone", [*((index,) for index in everyone), everyone])
    best, *others = sorted(everyone, key=lambda index: -merits[index,])
    chosen: Subset = (best,)
    for index in others:
        larger = tuple(sorted((*chosen, index)))
        run(f"with-{index}", [larger])
        chosen = max(chosen, larger, key=merits.__getitem__)
    chosen = max(chosen, everyone, key=merits.__getitem__)
    trials = [{"members": subset, key: sign * merit} for subset, merit in merits.items()]
    write_json(work.folder / SUMMARY, {"members": chosen, f"dev_{key}": sign * merits[chosen], "trials": trials})
    places = ", ".join(str(index + 1) for index in chosen)
    work.note(f"Dev chose {len(chosen)} of {len(everyone)} members: by their place in the list, {places}.")


def _try_subset(
    system: Decoder,
    source: Path,
    references: tuple[Path, ...],
    settings: MetricSettings,
    by: TargetName,
    folder: Path,
    subset: Subset,
) -> None:
    measure, sources = TuningMetric(by, settings), read_lines(source)
    texts = system.subset(subset).load().translate(sources)
    write_json(
        folder / f"{metric_key(by)}.json",
        measure.score(measure.statistics(texts, list(map(read_lines, references)), None, sources)),
    )
