"""Short stand-ins for spans, which a model is likelier to copy than the spans themselves."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from tutti.jobs.shipping.spans import Marked

PRINTF = ("%s", "%d", *(f"%{number}" for number in range(1, 10)))
NUMBERS = ("20", "30", "50", "10", "40", "60", "70", "80", "90")
SERIES = (PRINTF, (), NUMBERS)
"""Tried in turn, until a translation holds them all. With none, the model reads the spans themselves. Numbers are for
a model that has never seen a placeholder."""
SHORT = 3
"""A placeholder of so few characters is its own stand-in among PRINTF."""
LONGEST = 100
"""No model reads a longer span."""
DIGITS = re.compile(r"\d+")


class Masked(NamedTuple):
    text: str
    """What the model reads."""
    originals: dict[str, str]
    """By stand-in."""

    @classmethod
    def of(cls, marked: Marked, series: Sequence[str]) -> Self:
        """Emoji and line breaks are left out, and so are tags unless the spans stand for themselves."""
        if not marked.spans:
            return cls(marked.text, {})
        whole, originals, texts = marked.filled(), {}, []
        free = (stand_in for stand_in in series if stand_in not in whole)
        for span in marked.spans:
            if span.kind in ("emoji", "space") or (series and span.kind == "tag"):
                texts.append(" " * (span.text[0] == "&"))
            elif (series is not PRINTF or len(span.text) > SHORT) and (stand_in := next(free, None)):
                originals[stand_in] = span.text
                texts.append(stand_in)
            else:
                texts.append(span.text if len(span.text) <= LONGEST else "")
        return cls(" ".join(marked.filled(texts).split()), originals)

    def unmasked(self, translation: str) -> str:
        """A number that is not in the source is a stand-in that was copied badly, if the stand-ins are numbers."""
        if not self.originals:
            return translation
        first = next(iter(self.originals))
        if first.isdecimal():
            known = {digits: digits for digits in DIGITS.findall(self.text)} | self.originals
            return DIGITS.sub(lambda found: known.get(found[0], known[first]), translation)
        return re.sub(
            rf"(?:{'|'.join(self.originals)})(?![a-z0-9])", lambda found: self.originals[found[0]], translation
        )
