"""Whether a converted member translates as the member does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.errors import JobError
from tutti.jobs.models.member import Member
from tutti.jobs.systems.serving.spec import Converted, Quantization

LINES = 200
LONGEST = 100
"""Tokens of a line that are used."""
TOLERANCES: dict[Quantization | None, float] = {None: 0.002, "float16": 0.02, "bfloat16": 0.1, "int8": 0.3}
"""Of the mean difference in log probability, for each token. Rounding gives a tenth of these or less."""
LEAST_ALIKE = 0.95
"""The share of lines that must come out the same in float32. Ties may break either way."""


class Agreement(NamedTuple):
    lines: int
    alike: int
    difference: float
    """Between the two log probabilities of CTranslate2's translations, on average for each token."""

    def __str__(self) -> str:
        return (
            f"{self.alike} of {self.lines} greedy translations are the same as Tutti's, "
            f"and log probabilities differ by {self.difference:.4f} a token."
        )


def check(member: Member, spec: Converted, quantization: Quantization | None, lines: Sequence[str]) -> Agreement:
    """Greedily, since Tutti's beam narrows as hypotheses end and CTranslate2's does not."""
    greedy = DecodeSettings(beam=1, bf16=False, max_length_ratio=2)
    converted = spec.model_copy(update={"decode": greedy}).load()
    lines = [line for line in lines if line.strip()][:LINES] or _made_up(member)
    sources = [ids[:LONGEST] for ids in member.source.encode(lines)]
    ours = member.target_texts([best for (best,) in Translator([member], greedy).candidates(sources, 1)])
    read = [ids[:LONGEST] for ids in converted.encode(lines)]
    theirs = [best.ids for (best,) in converted.hypotheses(read, 1)]
    alike = sum(map(str.__eq__, ours, converted.texts(theirs)))

    terms = converted.log_probabilities(read, theirs)
    totals = Scorer(member).score(sources, [[ids] for ids in theirs])
    difference = abs(totals - [each.sum() for each in terms]).sum() / sum(map(len, terms))
    agreement = Agreement(len(lines), alike, float(difference))
    if not difference <= TOLERANCES[quantization] or (not quantization and alike < LEAST_ALIKE * len(lines)):
        fix = " Leave --quantize out." if quantization else ""
        raise JobError(f"The converted model is not faithful: {agreement} Nothing was written.{fix}")
    return agreement


def _made_up(member: Member) -> list[str]:
    """An exported folder has no dev set. Runs of its vocabulary's words test the arithmetic as well."""
    tokens = [token for token in range(member.source.size) if token not in member.source.forbidden]
    words = [word for word in member.source.decode([[token] for token in tokens]) if word.isalpha()]
    generator = np.random.default_rng(0)
    return [" ".join(generator.choice(words, 1 + line % 12)) for line in range(LINES)]
