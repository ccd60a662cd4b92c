"""Every kind of system that can translate new text."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Protocol

from pydantic import Field

from tutti.jobs.decoding.specs import Decoder, ModelScore
from tutti.jobs.reranking.specs import Reranker

if TYPE_CHECKING:
    from tutti.jobs.nbest import NBest

SystemSpec = Annotated[Decoder | Reranker, Field(discriminator="kind")]


class Engine(Protocol):
    """What a spec's `load()` gives."""

    @property
    def languages(self) -> tuple[str, str]:
        """What it reads and what it writes."""

    def nbest(self, sources: Sequence[str], count: int) -> "NBest":
        """A list for each line, or for each part of a long line."""


def map_decoders(spec: SystemSpec, change: Callable[[Decoder], Decoder], fast_scores: bool = False) -> SystemSpec:
    """A copy of a system, with every decoder in it changed. With `fast_scores`, rerankers take their fast mode."""
    if isinstance(spec, Decoder):
        return change(spec)
    systems = tuple(
        tuple(one.model_copy(update={"system": map_decoders(one.system, change, fast_scores)}) for one in searches)
        for searches in spec.systems
    )
    features = tuple(
        feature.model_copy(update={"fast": True}) if fast_scores and isinstance(feature, ModelScore) else feature
        for feature in spec.features
    )
    return spec.model_copy(update={"systems": systems, "features": features, "fast": spec.fast or fast_scores})
