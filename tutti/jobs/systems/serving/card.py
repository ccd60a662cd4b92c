"""The model card of a converted member: how to run it, what it learnt from, its scores and its limits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from tutti.jobs.files import read_json
from tutti.jobs.metrics.scoring import score_systems
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.table import REPORTED, metric_title
from tutti.jobs.shipping.counts import count_broken
from tutti.jobs.systems.serving.check import Agreement
from tutti.jobs.systems.serving.folder import TOKENIZER
from tutti.jobs.systems.serving.spec import Converted, Quantization

Row = tuple[str, str, dict[str, Any], dict[str, Any]]
"""A set, what translated it, its scores, and what was broken."""


@dataclass(frozen=True)
class Origin:
    """What a store knows of a system. An exported folder tells only its name."""

    name: str
    corpora: dict[str, int] = field(default_factory=dict)
    """The pairs in each that it rests on."""
    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each that the experiment read."""
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By set, the summary of its score."""
    metric: dict[str, Any] = field(default_factory=dict)
    """How text is tokenised for scoring."""
    dev_sources: Sequence[str] = ()
    dev_references: Sequence[Sequence[str]] = ()


def model_card(spec: Converted, quantization: Quantization | None, origin: Origin, agreement: Agreement) -> str:
    sides = read_json(spec.folder / TOKENIZER / "vocabulary.json")
    source, target = [sides["source"], sides["target"]][:: -1 if spec.direction == "target-to-source" else 1]
    rows: list[Row] = [(name, "Tutti", scores, {}) for name, scores in origin.scores.items()]
    rows += _measured(spec, origin) if origin.dev_references else ()
    signed = {key: value for _, _, scores, _ in rows for key, value in scores.items() if key.endswith("_signature")}
    environment = Environment(trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    return environment.from_string(Path(__file__).with_name("card.md").read_text(encoding="utf-8")).render(
        spec=spec,
        source=source,
        target=target,
        tokenizer=TOKENIZER,
        precision=quantization or "float32",
        origin=origin,
        agreement=agreement,
        rows=rows,
        signatures={key.removesuffix("_signature"): value for key, value in signed.items()},
        title=metric_title,
        version=version,
    )


def _measured(spec: Converted, origin: Origin) -> Iterator[Row]:
    """Dev under the converted model, with Tutti's handling of text and without."""
    settings = MetricSettings(**origin.metric)
    unaided = spec.decode.unaided(spec.source_length)
    for title, decode in (("this folder, by `tutti translate`", spec.decode), ("this folder, alone", unaided)):
        translator = spec.model_copy(update={"decode": decode}).load()
        texts = translator.nbest(origin.dev_sources, 1).translations()
        (scores,) = score_systems([texts], origin.dev_references, settings, REPORTED)
        yield "dev", title, scores.summary(), count_broken(origin.dev_sources, texts, *translator.languages)
