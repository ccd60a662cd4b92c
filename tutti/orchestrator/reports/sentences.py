"""What the page's sentence browser (`sentences.js`) is given: for each set, one compressed piece of JSON."""

import base64
import gzip
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import regex

from tutti.jobs.arrays import Floats
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.table import metric_sign, metric_title
from tutti.jobs.reranking.explanation import Candidate
from tutti.orchestrator.reports.breakdowns import WordGroups, sentence_groups
from tutti.orchestrator.reports.candidates import best_candidates
from tutti.orchestrator.reports.results import Report, Result

MOST_RERANKERS = 4
"""Only the best few on dev show their candidates, which are several times the size of a translation."""


def packed_sets(report: Report) -> Iterator[tuple[str, str]]:
    """Each set's title and its data, test sets first."""
    for part in filter(None, (report, report.reverse)):
        for name in dict.fromkeys([*part.test_sets, *part.sets]):
            systems = [result for result in part.translators if name in result.outputs]
            if systems and not part.sets[name].whole:
                text = json.dumps(_set(part, name, systems), ensure_ascii=False, separators=(",", ":"))
                direction = "" if part is report else f", {'→'.join(part.sets[name].languages)}"
                yield part.label(name) + direction, base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def _set(report: Report, name: str, systems: list[Result]) -> dict[str, Any]:
    found, outputs = report.sets[name], [result.outputs[name] for result in systems]
    sources, references = read_lines(found.source), list(map(read_lines, found.references))
    texts = [read_lines(output.translations) for output in outputs]
    scores = [output.statistics[0].load() if output.statistics else None for output in outputs]

    def by_metric(figures: Any) -> dict[str, list[list[float] | None]]:
        return {
            metric: [_rounded(figures(one, metric)) if one and metric in one.statistics else None for one in scores]
            for metric in metrics
        }

    metrics = [metric for metric in report.metrics if any(one and metric in one.statistics for one in scores)]
    breakdowns: list[dict[str, Any]] = []
    if found.references:
        breakdowns += (
            {"title": one.title, "labels": one.labels, "sizes": one.sizes, "ofLine": one.of_line.tolist()}
            | {"scores": by_metric(one.scores)}
            for one in sentence_groups(report, name)
        )
        words = WordGroups(report, name)
        f_scores = [_rounded(words.f_scores(lines)) for lines in texts]
        breakdowns.insert(1, {"title": words.title, "labels": words.labels, "sizes": words.sizes, "f1": f_scores})
    return {
        "sides": [_side(found.languages[0], sources), _side(found.languages[1], (references or texts)[0])],
        "sources": sources,
        "references": references,
        "systems": [report.label(result.name) for result in systems],
        "pair": _first_pair(report, name, systems),
        # Line by line, since similar texts compress well only where they stand together.
        "translations": list(zip(*texts, strict=True)),
        "metrics": {one: {"title": metric_title(one), "sign": metric_sign(one)} for one in metrics},
        "scores": by_metric(lambda one, metric: one.sentence(metric)),
        "breakdowns": breakdowns,
        "candidates": dict(_candidates(report, name, systems)),
    }


def _first_pair(report: Report, name: str, systems: list[Result]) -> list[int]:
    """The baseline against the best other system."""
    baseline = report.baseline(name)
    names = [result.name for result in systems]
    first = names.index((baseline.seeds or [baseline])[0].name) if baseline else len(names) - 1
    return [first, 0 if first else min(1, len(names) - 1)]


def _side(language: str, lines: list[str]) -> dict[str, str]:
    """The whole set decides the direction, so that an Arabic line that opens with a Latin name still runs leftwards."""
    text = "".join(lines[:: len(lines) // 200 + 1])
    leftwards, rightwards = (len(regex.findall(kind, text)) for kind in (r"[\p{bc=R}\p{bc=AL}]", r"\p{bc=L}"))
    return {"lang": language, "dir": "rtl" if leftwards > rightwards else "ltr"}


def _candidates(report: Report, name: str, systems: list[Result]) -> Iterator[tuple[int, dict[str, Any]]]:
    """By the system's place: its features, and the candidates of each part of each line."""
    rerankers = [(place, result) for place, result in enumerate(systems) if result.system.tuned_on]
    for place, result in rerankers[:MOST_RERANKERS]:
        part = report.experiment_of(result)
        own_name = next(key for key in result.system.sets if part.sets[key].digest == report.sets[name].digest)
        if lines := best_candidates(part.steps.store, result.system, own_name):
            features = list(dict.fromkeys(key for line in lines for each in line for key in each[0].contributions))
            rows = [[[_candidate(one, features) for one in each] for each in line] for line in lines]
            yield place, {"features": features, "lines": rows}


def _candidate(one: Candidate, features: list[str]) -> list[Any]:
    return [one.text, one.rank, round(one.score, 3), [round(one.contributions[key], 3) for key in features]]


def _rounded(values: Floats) -> list[float]:
    return list(np.round(values, 4).tolist())
