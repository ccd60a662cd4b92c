"""50-best lists of Multi30k, and their features. Each is made when it is first asked for."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import CACHE
from benchmarks.members import corpus, drafting, member
from tutti.jobs.alignment.settings import SmtScore
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBEST, NBest
from tutti.jobs.ngram.settings import MODEL, NgramScore
from tutti.jobs.reranking.columns import load_with_features
from tutti.jobs.reranking.features import compute_feature
from tutti.jobs.reranking.settings import FEATURES, TEXT_FEATURES
from tutti.jobs.reranking.specs import FeatureSpec, TextFeature
from tutti.jobs.work import Work

GERMAN = MetricSettings(language="de")
FEATURE_NAMES = ("ngrams", "smt", *TEXT_FEATURES)


def multi30k_lists(part: str, features: tuple[str, ...] = ()) -> NBest:
    """Of `dev` or `test`, with these of `FEATURE_NAMES`."""
    lists = _cached(part, lambda work: _decode(work, part)) / NBEST
    return load_with_features(lists, [_columns(name, lists) for name in features])


def references(part: str) -> list[list[str]]:
    return [read_lines(corpus("multi30k") / f"{part}.target")]


def _decode(work: Work, part: str) -> None:
    from tutti.jobs.decoding.decode import decode

    system = Decoder(members=(member(),))
    decode(work, system=system, text=corpus("multi30k") / f"{part}.source", count=50)


def _columns(name: str, lists: Path) -> Path:
    label = f"{lists.parent.name}-{name}"
    return _cached(label, lambda work: compute_feature(work, feature=_feature(name), lists=lists)) / FEATURES


def _feature(name: str) -> FeatureSpec:
    if name == "ngrams":
        return NgramScore(model=_cached(name, _estimate_ngrams) / MODEL, tokens="words")
    if name == "smt":
        return SmtScore(model=_cached(name, _align) / "model")
    return TextFeature(name=name, metric=GERMAN)


def _estimate_ngrams(work: Work) -> None:
    from tutti.jobs.ngram.estimation import estimate
    from tutti.jobs.ngram.scoring import prepared

    estimate(work, lambda: [prepared(references("train")[0], "words", lowercase=False, language=None)], order=5)


def _align(work: Work) -> None:
    from tutti.jobs.alignment.training import train_aligner

    text = {side: read_lines(corpus("multi30k") / f"train.{side}") for side in ("source", "target")}
    train_aligner(work, lambda: text, {"source": "en", "target": "de"}).rename(work.folder / "model")


def _cached(name: str, job: Callable[[Work], None]) -> Path:
    if not (folder := CACHE / "lists" / name).exists():
        with drafting(folder) as draft:
            job(Work(draft))
    return folder
