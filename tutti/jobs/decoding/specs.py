"""The specs of a decoder and of a model's score: what a plan or an export holds of them, ready to be loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from tutti.jobs.decoding.settings import Combine, DecodeSettings
from tutti.jobs.files import read_json
from tutti.jobs.settings import Settings

if TYPE_CHECKING:
    from tutti.jobs.decoding.scoring import Scorer
    from tutti.jobs.decoding.translator import Translator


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
        from tutti.jobs.models.loading import load_member

        spec = self.selected()
        return Translator([load_member(folder) for folder in spec.members], spec.decode, spec.weights, spec.combine)


class ModelScore(Settings):
    """The feature that scores candidates under a member or a neural LM, in its own direction and vocabulary."""

    kind: Literal["model-score"] = "model-score"
    member: Path
    fast: bool = False
    back: bool = False
    """Score the source given the candidate, under a member that has learnt both directions."""

    def load(self) -> "Scorer":
        from tutti.jobs.decoding.scoring import load_scorer

        return load_scorer(self.member, self.fast, self.back)
