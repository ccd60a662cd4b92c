"""Tuning and reranking on another toolkit's files, with the features that its lists lack."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, ValidationError

from tutti.jobs.data.scored import read_source
from tutti.jobs.errors import InputError
from tutti.jobs.lines import iter_bytes, iter_text
from tutti.jobs.metrics.neural.specs import NeuralModel
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.nbest import NBest
from tutti.jobs.ngram.settings import NgramScore
from tutti.jobs.reranking.columns import Columns
from tutti.jobs.reranking.external import read_scores
from tutti.jobs.reranking.formats import may_be_sparse, read_nbest
from tutti.jobs.reranking.selection import prepared, reranked
from tutti.jobs.reranking.settings import TextFeatureName
from tutti.jobs.reranking.specs import NeuralFeature
from tutti.jobs.reranking.text_features import text_feature
from tutti.jobs.reranking.weights import Weights
from tutti.jobs.settings import Settings

SHARD_CANDIDATES = 20_000


class LanguageModel(Settings):
    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path) -> Self:
        digest = hashlib.sha256()
        for block in iter_bytes(path):
            digest.update(block)
        return cls(path=path.resolve(), sha256=digest.hexdigest())


class FeatureSet(Settings):
    """Where the features came from in tuning, which reranking must repeat."""

    own: tuple[str, ...]
    """The features of the n-best list itself."""
    added: tuple[TextFeatureName, ...] = ()
    neural: dict[str, str] = Field(default={})
    """The origin of each neural metric that is a feature. No file of weights can have a model loaded or code run."""
    source: bool = False
    source_language: str | None = None
    language_models: tuple[LanguageModel, ...] = ()
    score_files: int = 0

    def apply(self, lists: NBest, metric: MetricSettings, scores: Sequence[Path]) -> NBest:
        features = dict[str, Columns](zip(self.added, self._text_features(lists, metric), strict=True))
        features |= {name: NeuralFeature.of(metric.neural[name]).load()(lists) for name in self.neural}
        for number, model in enumerate(self.language_models, 1):
            features[f"kenlm{number}"] = NgramScore(model=model.path).load()(lists)
        for number, path in enumerate(scores, 1):
            features[f"scores{number}"] = read_scores(path, lists)
        return lists.with_features(
            {f"{name}.{column}": values for name, columns in features.items() for column, values in columns.items()}
        )

    def _text_features(self, lists: NBest, metric: MetricSettings) -> list[Columns]:
        """Comparing all pairs of candidates takes most of a command's time, so long files are spread over the cores."""
        features = [text_feature(name, metric, self.source_language) for name in self.added]
        count = min(len(lists.texts) // SHARD_CANDIDATES, len(lists))
        if count < 2 or not features:
            return [feature(lists) for feature in features]
        from joblib import Parallel, cpu_count, delayed

        shards = starmap(lists.slice, pairwise(len(lists) * index // count for index in range(count + 1)))
        found = Parallel(min(count, cpu_count()))(delayed(each)(shard) for shard in shards for each in features)
        parts = [found[index :: len(features)] for index in range(len(features))]
        return [{name: np.concatenate([part[name] for part in own]) for name in own[0]} for own in parts]


class WeightsFile(Weights):
    """What `tutti tune` writes."""

    recipe: FeatureSet
    report: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json("".join(iter_text(path)))
        except ValidationError as error:
            first = error.errors()[0]
            problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            raise InputError(f"These are not weights from `tutti tune` ({problem}).", path, 1) from None


def read_candidates(path: Path, source: Path | None) -> NBest:
    lists = read_nbest(path)
    return replace(lists, sources=read_source(source, len(lists), path)) if source else lists


def rerank_file(
    path: Path,
    weights_path: Path,
    source: Path | None,
    language_models: Sequence[Path],
    scores: Sequence[Path],
    neural: dict[str, NeuralModel] | None = None,
) -> NBest:
    """Refuses inputs that would give other features than the weights were tuned on."""
    tuned = WeightsFile.read(weights_path)
    recipe = _with_models(tuned.recipe, language_models, weights_path)
    for name, origin in recipe.neural.items():
        if not (neural and name in neural and neural[name].origin == origin):
            raise InputError(f"These weights were tuned with {origin}. Give it as --neural {name}=MODEL.", weights_path)
    if recipe.source and not source:
        raise InputError("These weights were tuned with the source text. Give it with --source.", weights_path)
    if len(scores) != recipe.score_files:
        message = f"These weights were tuned with {recipe.score_files} --scores files, but {len(scores)} are given."
        raise InputError(message, weights_path)
    lists = read_candidates(path, source if recipe.source else None)
    if not all(map(may_be_sparse, lists.features.keys() ^ recipe.own)):
        found, wanted = (", ".join(list(names)[:20]) or "none" for names in (lists.features, recipe.own))
        raise InputError(f"This list has the features {found}, but {weights_path} was tuned on {wanted}.", path, 1)
    lists = recipe.apply(lists, tuned.metric.model_copy(update={"neural": neural or {}}), scores)
    if unknown := sorted(tuned.weights.keys() - prepared(lists).features.keys() - {*recipe.own, *(tuned.sparse or ())}):
        message = f"There is a weight for '{unknown[0]}', but these inputs have no such feature."
        raise InputError(message, weights_path, _line_of(f'"{unknown[0]}"', weights_path))
    try:
        return reranked(lists, tuned)
    except InputError as error:
        raise InputError(str(error), path) from None


def _with_models(recipe: FeatureSet, paths: Sequence[Path], weights_path: Path) -> FeatureSet:
    """The language models are taken from where they were, unless the user says where they are now."""
    paths = paths or [model.path for model in recipe.language_models]
    if gone := [path for path in paths if not path.exists()]:
        raise InputError(f"These weights need the language model {gone[0]}. Say where it is with --lm.", weights_path)
    models = tuple(map(LanguageModel.at, paths))
    if [model.sha256 for model in models] != [model.sha256 for model in recipe.language_models]:
        wanted = ", ".join(str(model.path) for model in recipe.language_models) or "none"
        raise InputError(f"These weights were tuned with other language models ({wanted}).", weights_path)
    return recipe.model_copy(update={"language_models": models})


def _line_of(text: str, path: Path) -> int:
    return "".join(iter_text(path)).partition(text)[0].count("\n") + 1
