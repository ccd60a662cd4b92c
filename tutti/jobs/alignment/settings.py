"""Settings of the word-based statistical model."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveInt

from tutti.jobs.errors import InputError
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


def require_aligner(user: str) -> None:
    """Only learning an alignment needs Thot. Scoring with one does not."""
    if find_spec("thot") is None:
        raise InputError(
            f"{user} needs the word aligner sil-thot, which is not installed, since it has no wheel for Linux on ARM. "
            "`pip install sil-thot` builds it from source, with CMake and a C++ compiler."
        )
