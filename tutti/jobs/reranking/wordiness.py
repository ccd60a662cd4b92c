"""How wordy translations should be, which a large corpus knows better than a small tuning set.

BLEU peaks where the output is as long as the references. So tuned weights learn the habits of whoever translated the
tuning set, and then overshoot or fall short on other text.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tutti.jobs.data.corpus import sample, shards_of
from tutti.jobs.metrics.base import References
from tutti.jobs.metrics.settings import MetricSettings
from tutti.jobs.metrics.tokens import word_splitter

SAMPLE_BYTES = 4 << 20
MOST = 1.03
"""Translators and samples differ by about so much. What lies beyond is the domain's, of which the set knows more."""


def stretch_towards(corpus: Path, sources: Sequence[str], references: References, settings: MetricSettings) -> float:
    """By how much the references would be longer if the translators of the corpus had written them."""
    split = word_splitter(settings.tokenizer)

    def wordiness(pairs: list[tuple[str, str]]) -> float:
        words = sum(len(split(target)) for _, target in pairs)
        return max(words, 1) / max(sum(len(source) for source, target in pairs if target.strip()), 1)

    lines = sample(shards_of(corpus), SAMPLE_BYTES)
    usual = wordiness(list(zip(lines["source"], lines["target"], strict=True)))
    own = wordiness([pair for each in references for pair in zip(sources, each, strict=True)])
    return round(float(np.clip(usual / own, 1 / MOST, MOST)), 4)
