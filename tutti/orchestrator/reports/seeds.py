"""Systems that differ only in their seed, whose mean is what a setting gives and whose spread is luck."""

import json
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, stdev

from tutti.orchestrator.reports.results import Output, Report, Result
from tutti.orchestrator.reports.significance import scored_metrics
from tutti.orchestrator.reports.steps import Compute, ancestry


def means_of(report: Report) -> Iterator[Result]:
    """One for each group of seeds of which two or more have a score. It marks those as its own."""
    groups = defaultdict(list)
    for name in report.record.systems:
        system = (result := report.results[name]).system
        others = {key: value for key, value in system.point.items() if not _is_seed(key)}
        if len(others) < len(system.point) and not system.trial and any(one.scores for one in result.outputs.values()):
            groups[system.group, json.dumps(others, sort_keys=True)].append(result)
    for seeds in groups.values():
        if len(seeds) > 1:
            yield _mean(seeds)


def _mean(seeds: list[Result]) -> Result:
    first = seeds[0]
    name = "/".join(part for part in first.name.split("/") if "=" not in part or not _is_seed(part.partition("=")[0]))
    for seed in seeds:
        seed.mean = name
    # A set waits for all of them, so that every mean in a row is over the same seeds.
    outputs = {key: [seed.outputs[key] for seed in seeds if key in seed.outputs] for key in first.outputs}
    scored = {key: each for key, each in outputs.items() if sum(bool(one.scores) for one in each) == len(seeds)}
    return Result(
        name,
        first.system.model_copy(update={"point": {k: v for k, v in first.system.point.items() if not _is_seed(k)}}),
        state=next((seed.state for seed in seeds if seed.state != "finished"), "finished"),
        failure=None,
        outputs={key: _mean_output(each) for key, each in scored.items()},
        summary={},
        compute=Compute(
            fmean(seed.compute.cpu_seconds for seed in seeds), fmean(seed.compute.gpu_seconds for seed in seeds)
        ),
        seeds=seeds,
    )


def _mean_output(outputs: list[Output]) -> Output:
    first = outputs[0]
    names = [name for name in first.scores if all(name in one.scores for one in outputs)]
    metrics = [name for name in scored_metrics(first.scores) if name in names]
    values = {name: [one.scores[name] for one in outputs] for name in (*metrics, "length_ratio") if name in names}
    counts = {kind: [each.broken.get(kind, (0, 0)) for each in outputs] for one in outputs for kind in one.broken}
    return Output(
        first.translations,
        statistics=tuple(each for one in outputs for each in one.statistics),
        scores={name: fmean(scores) for name, scores in values.items()}
        | {f"{name}_signature": first.scores[f"{name}_signature"] for name in metrics},
        is_tuned=any(one.is_tuned for one in outputs),
        deviations={name: stdev(values[name]) for name in metrics},
        broken={kind: (fmean(n for n, _ in each), fmean(n for _, n in each)) for kind, each in counts.items()},
    )


def pairing(report: Report, ours: Result, theirs: Result) -> list[int] | None:
    """Where each seed of one continues its own seed of the other: for each of ours, the place of that one."""
    if not 1 < len(ours.seeds) == len(theirs.seeds):
        return None

    def parents(name: str) -> list[str]:
        return report.results[name].system.parents if name in report.results else []

    above = {seed.name: ancestry([seed.name], parents) for seed in (*ours.seeds, *theirs.seeds)}
    related = [
        [place for place, b in enumerate(theirs.seeds) if b.name in above[a.name] or a.name in above[b.name]]
        for a in ours.seeds
    ]
    places = [each[0] for each in related if len(each) == 1]
    return places if len(set(places)) == len(related) else None


def _is_seed(key: str) -> bool:
    return key.rpartition(".")[2] == "seed"
