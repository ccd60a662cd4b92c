"""Mistakes that leave a score valid in form and far too low."""

import re
from collections.abc import Sequence

from tutti.jobs.metrics.settings import MetricSettings

SAMPLE = 1000
SUBWORD_MARK = re.compile("@@ |▁")
SPLIT_PUNCTUATION = re.compile(r" [.,](?: |$)")
COMBINING_MARK = re.compile("[\u0300-\u036f\u3099\u309a]")
UNSPACED_RUN = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{5}")


def mismatch(texts: Sequence[str], reference: Sequence[str]) -> str | None:
    """A warning if the translations were prepared in another way than the reference."""
    if _share(SUBWORD_MARK, texts) > _share(SUBWORD_MARK, reference) + 0.1:
        return "The translations hold subword marks (@@ or ▁) and the reference does not. Join the subwords first."
    if _share(SPLIT_PUNCTUATION, texts) > _share(SPLIT_PUNCTUATION, reference) + 0.3:
        return "The translations look tokenised and the reference does not. Detokenise them for comparable scores."
    if abs(_share(COMBINING_MARK, texts) - _share(COMBINING_MARK, reference)) > 0.1:
        return "Accents are separate characters on one side only (Unicode NFD). Convert both sides to NFC."
    return None


def wrong_tokenizer(reference: Sequence[str], settings: MetricSettings) -> str | None:
    """A warning if whole Chinese or Japanese clauses would count as single words."""
    if settings.tokenizer in ("13a", "intl", "none") and _share(UNSPACED_RUN, reference) > 0.3:
        return (
            f"The reference looks Chinese or Japanese, which the {settings.tokenizer} tokeniser does not split. "
            "Give the target language, and leave the tokeniser to follow from it."
        )
    return None


def _share(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    sample = lines[:: len(lines) // SAMPLE + 1]
    return sum(pattern.search(line) is not None for line in sample) / max(len(sample), 1)
