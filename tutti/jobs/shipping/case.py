"""Text in capitals or in title case, of which a model has seen little: it reads the usual case, and we restore it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import regex

from tutti.jobs.language import canonical, lowercased, uppercased

WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+(?:['’]\p{L}++)?")
LONG_LOWERCASE_WORD = regex.compile(r"(?<!\S)\p{Ll}{5}")
ENGLISH_SMALL_WORDS = {"a", "an", "and", "as", "at", "but", "by", "for", "in", "nor", "of", "on", "or", "the", "to"}
LONGEST_ACRONYM = 4


@dataclass(frozen=True)
class Recased:
    text: str
    """What the model reads."""
    style: Literal["capitals", "title"] | None = None
    names: dict[str, str] = field(default_factory=dict)
    """The words that the model does not know, and may copy: their first spelling by their new one."""

    @property
    def changed(self) -> bool:
        return self.style is not None


class Casing:
    """A word's usual case is the one that the model's tokeniser spells in the fewest and commonest pieces."""

    def __init__(self, encode: Callable[[Sequence[str]], list[list[int]]], source: str, target: str) -> None:
        self._encode, self._source, self._target = encode, source, target
        self._from_english, self._into_english = canonical(source) == "en", canonical(target) == "en"
        self._usual = lru_cache(1 << 16)(self._usual_form)

    def read(self, text: str) -> Recased:
        if text.isupper():
            words = WORD.findall(text)
            if len(words) > 1 or len(words[0] if words else "") > LONGEST_ACRONYM or self._is_word(words):
                return Recased(self._recased(text, lambda word: True)[0], "capitals")
        elif _is_title(text, self._from_english):
            changed, names = self._recased(text, str.istitle)
            return Recased(changed, "title" if changed != text else None, names)
        return Recased(text)

    def write(self, translation: str, source: Recased) -> str:
        """Of the languages with a case, only English has title case. The others keep their own rules."""
        if source.style == "capitals":
            return uppercased(translation, self._target)
        if source.style == "title" and self._into_english:
            return str(WORD.sub(_titled, translation))
        return WORD.sub(lambda word: source.names.get(word[0], word[0]), translation) if source.names else translation

    def _is_word(self, words: list[str]) -> bool:
        """SAVE is one, and HTML is not."""
        return any(len(word) > 2 and self._usual(word)[1] and not self._usual(word)[0].isupper() for word in words)

    def _recased(self, text: str, may_change: Callable[[str], bool]) -> tuple[str, dict[str, str]]:
        names, first = {}, WORD.search(text)

        def usual(word: regex.Match) -> str:
            if not may_change(word[0].partition("'")[0]):
                return str(word[0])
            form, known = self._usual(word[0])
            if word.start() == first.start():
                return str(word[0][0] + form[1:]) if len(form) == len(word[0]) else str(word[0])
            if not known and form != word[0]:
                names[form] = word[0]
            return form

        return WORD.sub(usual, text), names

    def _usual_form(self, word: str) -> tuple[str, bool]:
        """The form, and whether the tokeniser has it as one piece."""
        (lower,) = lowercased([word], self._source)
        forms = [lower, word[0] + lower[1:], word]
        ids = self._encode(forms)
        # Pieces are numbered from the commonest. That tells little about a word that takes several.
        best = min(range(len(forms)), key=lambda index: (len(ids[index]), ids[index] if len(ids[index]) == 1 else []))
        return forms[best], len(ids[best]) == 1


def _is_title(text: str, english: bool) -> bool:
    """English leaves small words in lowercase. Elsewhere it takes more proof, since German capitalises its nouns."""
    if LONG_LOWERCASE_WORD.search(text):
        return False
    words = WORD.findall(text)
    capitalised, lower = sum(word[0].isupper() for word in words), sum(map(str.islower, words))
    return capitalised >= max(2, 2 * lower) if english else capitalised == len(words) > 2


def _titled(word: regex.Match) -> str:
    return str(word[0] if word.start() and word[0] in ENGLISH_SMALL_WORDS else word[0][0].upper() + word[0][1:])
