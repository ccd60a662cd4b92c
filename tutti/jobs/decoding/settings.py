"""How to search, how to ensemble, and the specs of a decoder and of a model's score."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tutti.jobs.files import read_json
from tutti.jobs.settings import UNKEYED, Settings

if TYPE_CHECKING:
    from tutti.jobs.decoding.scoring import Scorer
    from tutti.jobs.decoding.translator import Translator

Combine = Literal["probabilities", "log-probabilities"]


class DecodeSettings(Settings):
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
    split_above: PositiveInt | Literal["auto"] = "auto"
    """A source of more tokens is split at sentence ends. By default, half as long again as long training sentences."""
    fast: bool = False
    """On a CPU, do less work: multiply 16-bit integers, and prune the beam."""
    shortlist: bool = False
    """With `fast`: search only the tokens that came with the source's in training. It suits a large vocabulary."""
    bf16: bool = True
    """On a GPU, multiply in bfloat16."""
    batch_tokens: Annotated[PositiveInt | Literal["auto"], UNKEYED] = "auto"
    """Source tokens times beam width in a batch, which bounds the memory. By default it suits the device and model."""

    @model_validator(mode="after")
    def _settings_suit_the_search(self) -> Self:
        if self.search == "beam" and (self.top_k or self.epsilon or self.temperature != 1):
            raise ValueError("top_k, epsilon and temperature apply to sampling. Add 'search: sample'.")
        if self.shortlist and not (self.fast and self.search == "beam"):
            raise ValueError("shortlist applies to a fast beam search. Add 'fast: true', and leave out 'search'.")
        return self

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


class Decoder(Settings):
    """One member or an ensemble, and its search."""

    kind: Literal["decoder"] = "decoder"
    members: Annotated[tuple[Path, ...], Field(min_length=1)]
    weights: tuple[PositiveFloat, ...] | None = None
    """One for each member."""
    combine: Combine = "probabilities"
    selection: Path | None = None
    """The summary of a `select_members` step, which says which members take part."""
    decode: DecodeSettings = DecodeSettings()

    @model_validator(mode="after")
    def _one_weight_a_member(self) -> Self:
        if self.weights is not None and len(self.weights) != len(self.members):
            raise ValueError(f"There are {len(self.weights)} weights for {len(self.members)} members. Give one each.")
        return self

    def searching(self, **changes: object) -> Self:
        """With other values for some of the `decode` settings."""
        return self.model_copy(update={"decode": self.decode.model_copy(update=changes)})

    def subset(self, indices: Sequence[int]) -> Self:
        weights = self.weights and tuple(self.weights[index] for index in indices)
        members = tuple(self.members[index] for index in indices)
        return self.model_copy(update={"members": members, "weights": weights, "selection": None})

    def selected(self) -> Self:
        """Only the members that take part."""
        return self.subset(read_json(self.selection)["members"]) if self.selection else self

    def load(self) -> "Translator":
        from tutti.jobs.decoding.translator import Translator
        from tutti.jobs.models.member import Member

        spec = self.selected()
        return Translator([Member.load(folder) for folder in spec.members], spec.decode, spec.weights, spec.combine)


class ModelScore(Settings):
    """The feature that scores candidates under a member or a neural LM, in its own direction and vocabulary."""

    kind: Literal["model-score"] = "model-score"
    member: Path
    fast: bool = False

    def load(self) -> "Scorer":
        from tutti.jobs.decoding.scoring import load_scorer

        return load_scorer(self.member, self.fast)
