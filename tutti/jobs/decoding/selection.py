"""The job that chooses an ensemble's members on dev."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import metric as make_metric
from tutti.jobs.work import SUMMARY, Work

Subset = tuple[int, ...]


def select_members(
    work: Work, *, system: Decoder, dev_source: Path, dev_references: tuple[Path, ...], metric: MetricSettings
) -> None:
    """From the best member down, keep each one that raises BLEU. All of them together are tried too.

    That is at most two decodings a member, where trying every subset would mostly fit the noise of dev.
    """
    trial = partial(_try_subset, system, dev_source, dev_references, metric)
    bleu: dict[Subset, float] = {}

    def run(stage: str, subsets: Sequence[Subset]) -> None:
        new = [subset for subset in dict.fromkeys(subsets) if subset not in bleu]
        for subset, folder in zip(new, work.map(stage, trial, new), strict=True):
            bleu[subset] = read_json(folder / "bleu.json")

    everyone = tuple(range(len(system.members)))
    run("alone", [*((index,) for index in everyone), everyone])
    best, *others = sorted(everyone, key=lambda index: -bleu[index,])
    chosen: Subset = (best,)
    for index in others:
        larger = tuple(sorted((*chosen, index)))
        run(f"with-{index}", [larger])
        chosen = max(chosen, larger, key=bleu.__getitem__)
    chosen = max(chosen, everyone, key=bleu.__getitem__)
    trials = [{"members": subset, "bleu": score} for subset, score in bleu.items()]
    write_json(work.folder / SUMMARY, {"members": chosen, "dev_bleu": bleu[chosen], "trials": trials})
    places = ", ".join(str(index + 1) for index in chosen)
    work.note(f"Dev chose {len(chosen)} of {len(everyone)} members: by their place in the list, {places}.")


def _try_subset(
    system: Decoder, source: Path, references: tuple[Path, ...], settings: MetricSettings, folder: Path, subset: Subset
) -> None:
    bleu, texts = make_metric("bleu", settings), system.subset(subset).load().translate(read_lines(source))
    write_json(folder / "bleu.json", bleu.score(bleu.statistics(texts, list(map(read_lines, references)))))
