"""Settings of the word-based statistical model."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from tutti.jobs.settings import Settings

if TYPE_CHECKING:
    from tutti.jobs.alignment.smt import SmtFeature


class SmtSettings(Settings):
    """Word translation tables in both directions, learnt by fast_align. They score candidates, and do not translate."""

    iterations: PositiveInt = 5
    """Rounds of expectation maximisation."""
    sample_megabytes: PositiveInt = 64
    """A larger corpus is sampled down to this much text, which bounds memory."""


class SmtScore(Settings):
    """The feature: how well each candidate's words align with its source's."""

    kind: Literal["smt"] = "smt"
    model: Path

    def load(self) -> "SmtFeature":
        from tutti.jobs.alignment.aligner import Aligner
        from tutti.jobs.alignment.smt import SmtFeature

        return SmtFeature(Aligner.load(self.model))
