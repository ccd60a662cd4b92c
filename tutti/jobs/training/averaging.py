"""Checkpoint averaging (Liu et al. 2018, the parameter level). Tied weights are stored once, and so averaged once."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.errors import JobError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import lower_is_better, metric_key
from tutti.jobs.models.device import Device
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.member import WEIGHTS
from tutti.jobs.training.checkpoints import checkpoints
from tutti.jobs.training.settings import WINDOWS, AverageSettings
from tutti.jobs.training.validation import GREEDY, Validation
from tutti.jobs.work import SUMMARY, Work

Tensors = dict[str, Tensor]


def average(
    work: Work,
    *,
    member: Path,
    settings: AverageSettings,
    dev_source: Path | None,
    dev_references: tuple[Path, ...],
    metric: MetricSettings,
    decode: DecodeSettings = GREEDY,
    usable_checkpoints: int | None = None,
) -> None:
    """Leaves a member's folder. Windows are compared with the search that the result will use.

    It looks at the newest 50 checkpoints, or as many as `settings` asks for, of which `usable_checkpoints` are whole.
    """
    result, kept = load_member(member), _latest(member, settings.needed, usable_checkpoints)
    if settings.last == "auto":
        _note_missing(work, member, len(kept))
    scorer = DevScorer(work, Validation(result, dev_source, dev_references, metric, decode), settings.by)
    if settings.best:
        merits = {path: scorer(load_file(path), int(path.stem), len(kept)) for path in kept}
        chosen = sorted(kept, key=merits.__getitem__, reverse=True)[: settings.best]
    elif settings.last == "auto":
        chosen = _best_window(scorer, kept, member)
    else:
        chosen = kept[: settings.last]
    result.load_weights(next(running_means(chosen, {len(chosen)}))[1])
    result.save(work.folder)
    updates = sorted(int(path.stem) for path in chosen if path.name != WEIGHTS)
    write_json(work.folder / SUMMARY, {"window": len(updates), "checkpoints": updates, "curve": scorer.curve})


def checkpoint(work: Work, *, member: Path, back: int, usable_checkpoints: int | None = None) -> None:
    """Leaves a member's folder with the weights of `back` checkpoints before the last."""
    result = load_member(member, Device())
    result.load_weights(load_file(_latest(member, back + 1, usable_checkpoints)[back]))
    result.save(work.folder)


def running_means(paths: Sequence[Path], windows: Collection[int]) -> Iterator[tuple[int, Tensors]]:
    """For each window, the mean of that many of the first files. Each is read once, and one is held at a time."""
    sums: Tensors = {}
    for count, path in enumerate(paths[: max(windows)], 1):
        for name, weight in load_file(path).items():
            sums[name] = sums[name].add_(weight) if name in sums else weight.double()
        if count in windows:
            yield count, {name: (total / count).float() for name, total in sums.items()}


class DevScorer:
    """Scores weights on dev, and records the curve."""

    def __init__(self, work: Work, validation: Validation, by: str) -> None:
        self.work, self.validation = work, validation
        self.by = by if validation.sources else "loss"
        self.curve: dict[int, float] = {}

    def __call__(self, weights: Tensors, step: int, steps: int) -> float:
        """Higher is better."""
        self.validation.member.load_weights(weights)
        self.curve[step] = score = self.validation.loss() if self.by == "loss" else self.validation.score(self.by)
        self.work.log(step, **{f"dev_{metric_key(self.by)}": score})
        self.work.progress(len(self.curve), steps, "candidates")
        return -score if self.by == "loss" or lower_is_better(self.by) else score


def _best_window(scorer: DevScorer, kept: list[Path], member: Path) -> list[Path]:
    """Of equals, the smallest. The member's own weights compete as window 0 if they are not the last checkpoint."""
    windows = {min(window, len(kept)) for window in WINDOWS}
    merits = {window: scorer(mean, window, len(windows)) for window, mean in running_means(kept, windows)}
    if read_json(member / SUMMARY)["chosen_update"] != int(kept[0].stem):
        merits[0] = scorer(load_file(member / WEIGHTS), 0, len(windows) + 1)
    window = max(merits, key=merits.__getitem__)
    if window <= 1:
        scorer.work.note("No average of checkpoints did better on dev than a single one, which is the result.")
    return kept[:window] or [member / WEIGHTS]


def _note_missing(work: Work, member: Path, kept: int) -> None:
    summary = read_json(member / SUMMARY)
    written = -(-summary["updates"] // summary["recipe"]["checkpoint_every"])
    if kept < min(written, max(WINDOWS)):
        work.note(
            f"Only the last {kept} of the run's {written} checkpoints were tried. The others were freed or not kept."
        )


def _latest(member: Path, needed: int, usable: int | None) -> list[Path]:
    """The newest first. More may lie there for another system's sake, and must not change this one's result."""
    kept = checkpoints(member)[::-1][:usable][: max(needed, *WINDOWS)]
    if len(kept) < needed:
        raise JobError(
            f"This needs {needed} checkpoints, and the run left {len(kept)}. "
            "Ask for fewer, or train with a smaller checkpoint_every."
        )
    return kept
