"""How to search, and how to ensemble."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tutti.jobs.settings import UNKEYED, Settings
from tutti.jobs.shipping.settings import HandlingSettings

Combine = Literal["probabilities", "log-probabilities"]


class DecodeSettings(HandlingSettings):
    """How a member or an ensemble finds its candidates."""

    search: Literal["beam", "sample"] = "beam"
    """Beam search, or one independent sample for each candidate that is asked for."""
    beam: Annotated[int, Field(ge=1, le=1000)] = 4
    """The width of the beam. Asking for more candidates than this widens it."""
    length_penalty: NonNegativeFloat = 1.0
    """Candidates are ranked by log probability / length ** length_penalty. Higher favours longer ones."""
    temperature: PositiveFloat = 1.0
    """For sampling: below 1 sharpens the distribution."""
    top_k: PositiveInt | None = None
    """For sampling: draw only from this many most probable tokens."""
    epsilon: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """For sampling: draw only from tokens of at least this probability. 0.02 suits MBR."""
    seed: NonNegativeInt = 1
    """For sampling. A sentence's samples depend on this and on the sentence alone."""
    max_length_ratio: PositiveFloat = 3.0
    """A candidate has at most this many tokens for each source token, and ten more."""
    avoid_loops: bool = True
    """For beam search: drop candidates that keep repeating themselves, and search again if no other is left."""
    fast: bool = False
    """On a CPU, do less work: multiply 16-bit integers, and prune the beam."""
    shortlist: bool = False
    """With `fast`: search only the tokens that came with the source's in training. It suits a large vocabulary."""
    bf16: bool = True
    """On a GPU, multiply in bfloat16, or in float16 on a card without it."""
    batch_tokens: Annotated[PositiveInt | Literal["auto"], UNKEYED] = "auto"
    """Source tokens times beam width in a batch, which bounds the memory. By default it suits the device and model."""

    @model_validator(mode="after")
    def _settings_suit_the_search(self) -> Self:
        if self.search == "beam" and (self.top_k or self.epsilon or self.temperature != 1):
            raise ValueError("top_k, epsilon and temperature apply to sampling. Add 'search: sample'.")
        if self.shortlist and not (self.fast and self.search == "beam"):
            raise ValueError("shortlist applies to a fast beam search. Add 'fast: true', and leave out 'search'.")
        return self

    def unaided(self, source_length: int) -> Self:
        return super().unaided(source_length).model_copy(update={"avoid_loops": False})

    def for_dev_checks(self) -> Self:
        return super().for_dev_checks().model_copy(update={"avoid_loops": True})

    def width(self, count: int) -> int:
        """How many hypotheses a sentence has when `count` candidates are asked for."""
        return count if self.search == "sample" else max(count, self.beam)


class EnsembleSettings(Settings):
    """Members that choose each token together."""

    weights: tuple[PositiveFloat, ...] | None = None
    """One for each name in `of`. Only their ratios matter. By default all members count alike."""
    combine: Combine = "probabilities"
    """Which mean to take of the members' predictions."""
    members: Literal["all", "auto"] = "all"
    """With auto, the subset that scores best on dev."""
