"""Whether a translation keeps the values of its source's numbers, and how its language writes them."""

import re
from collections import Counter
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

from tutti.jobs.data.numbers import locale_of, numbers, scale_after
from tutti.jobs.language import canonical

DIGIT = re.compile(r"\d")
NUMERAL = re.compile(
    r"(?<![A-Za-z_\d])(?:[1-9]\d{0,2}(?:[ \xa0\u202f]\d{3}){1,8}(?:[.,]\d+)?(?!\d)|\d+(?:[.,٫٬'’:/-]\d+)*)"
)
"""A number, a date, a time or a version. Digits that end a word, as in MP3, are part of that word."""
GROUPED = re.compile(r"[1-9]\d{0,2}(\D)(?:\d{2,3}\1)*\d{3}(?:\D\d+)?")
WORD_AFTER = re.compile(r"\s?(\w+|\S)")
RULE_SETS = ("numbering", "cardinal-feminine", "cardinal-neuter", "cardinal-alternate2", "ordinal", "ordinal-masculine")
"""ICU's ways to spell a number out. Where a language lacks one, ICU takes the first."""


class Numeral(NamedTuple):
    start: int
    end: int
    text: str
    values: list[Decimal]
    scale: int
    """What a word after it, such as "million", multiplies it by."""

    @property
    def scaled(self) -> list[Decimal]:
        return [*self.values[:-1], self.values[-1] * self.scale] if self.scale > 1 else self.values


def numerals(text: str, language: str | None) -> list[Numeral]:
    return [
        Numeral(*found.span(), found[0], numbers(found[0], language), scale_after(text, found.end(), language))
        for found in NUMERAL.finditer(text)
    ]


class Numbers:
    """For one pair of languages. The source's may be unknown."""

    def __init__(self, source: str | None, target: str) -> None:
        self.source, self.target = source, target

    def compare(self, source: str, translation: str) -> tuple[list[Numeral], list[Numeral]]:
        """The source's numerals whose value is lost, and the translation's that stand for none of the source's."""
        if not DIGIT.search(source):
            return [], []
        lost, spare = [], numerals(translation, self.target)
        for wanted in numerals(source, self.source):
            if (same := next((found for found in spare if _is_same(wanted, found)), None)) is not None:
                spare.remove(same)
            else:
                lost.append(wanted)
        # What is left may be cut up otherwise, as dates and 3万5000 are, or be in words.
        left = Counter(value for found in spare for value in found.values)
        whole = set(map(abs, numbers(translation, self.target))) if len(spare) > 1 else set()
        for wanted in list(lost):
            missing = Counter(wanted.scaled) - left
            if whole >= set(missing) or all(self._is_in_words(value, translation) for value in missing):
                lost.remove(wanted)
                left -= Counter(wanted.scaled)
        return lost, [found for found in spare if all(left[value] for value in found.values)]

    def invented_words(self, source: str, translation: str) -> list[Numeral]:
        """Words such as "four" that the source gives no reason for. A model writes them for digits that it misreads."""
        found, values = [], numbers(source, self.source)
        for value in range(2, 21) if self.source else ():
            if value not in values and not _words(value, self.source).search(source):
                words = re.finditer(rf"\b{_spelt_out(value, self.target)[0]}\b", translation, re.IGNORECASE)
                found += [Numeral(*word.span(), word[0], [Decimal(value)], 1) for word in words]
        return found

    def spelt(self, numeral: Numeral, source: str, scale: int = 1) -> str:
        """As the target language writes it, before a word that multiplies it by `scale`."""
        text = "".join(str(int(each)) if each.isdecimal() else each for each in numeral.text)
        rescaled = scale > 1 and scale != numeral.scale
        if len(numeral.values) > 1 or not (rescaled or self._is_quantity(numeral, source)):
            return text
        from babel.numbers import format_decimal

        value = (numeral.scaled[0] / scale).normalize() if rescaled else numeral.values[0]
        locale, (whole, _, fraction) = locale_of(self.target) or "en", f"{value:f}".partition(".")
        grouped = GROUPED.fullmatch(text) is not None and not rescaled
        if len(whole) > 20:
            return text
        written = format_decimal(int(whole), locale=locale, group_separator=grouped)
        return written + (format_decimal(0.5, locale=locale)[1] + fraction if fraction else "")

    def respelt(self, source: str, translation: str) -> str:
        """With the quantities whose digits were copied, such as 1,000.5 or 1 000.5, in the target's spelling."""
        if not DIGIT.search(source):
            return translation
        spellings = {each.text: self.spelt(each, source) for each in numerals(source, self.source)}
        by_digits = {_groups(old): new for old, new in spellings.items() if new != old}
        return NUMERAL.sub(
            lambda found: spellings.get(found[0]) or by_digits.get(_groups(found[0]), found[0]), translation
        )

    def _is_quantity(self, numeral: Numeral, source: str) -> bool:
        """2.5 may be a version or a section, which no language respells. With a unit or a currency it is not."""
        if numeral.text.isdecimal() or GROUPED.fullmatch(numeral.text) or numeral.scale > 1:
            return not numeral.text.isdecimal()
        import regex

        after = WORD_AFTER.match(source, numeral.end)
        around = source[max(0, numeral.start - 2) : numeral.start] + (after[1] if after else "")
        return bool(regex.search(r"[\p{Sc}%‰°]", around) or (after and after[1].casefold() in _units(self.source)))

    def _is_in_words(self, value: Decimal, translation: str) -> bool:
        if value > 10**12 or value != value.to_integral():
            return False
        return _words(int(value), self.target).search(translation.replace("\xad", "")) is not None


def _groups(numeral: str) -> tuple[str, ...]:
    return tuple(re.split(r"\D", numeral))


def _is_same(wanted: Numeral, found: Numeral) -> bool:
    """A word for "million" that CLDR does not list, such as an inflected one, gets the benefit of the doubt."""
    same = sorted(found.scaled) == sorted(wanted.scaled)
    same |= len(wanted.values) > 1 and _groups(wanted.text) == _groups(found.text)  # 18:30 and 18.30
    return same or (found.scale == 1 and sorted(found.values) == sorted(wanted.values))


@lru_cache(1024)
def _spelt_out(value: int, language: str) -> list[str]:
    from icu4py.messageformat import MessageFormat

    formats = (MessageFormat(f"{{n,spellout,%spellout-{rules}}}", canonical(language)) for rules in RULE_SETS)
    return [each.format({"n": value}).replace("\xad", "") for each in formats]


@lru_cache(1024)
def _words(value: int, language: str) -> re.Pattern[str]:
    """The number as a word with any short ending, or as the name of its month."""
    words = set(_spelt_out(value, language))
    if (locale := locale_of(language)) and 1 <= value <= 12:
        words |= {locale.months[context]["wide"][value] for context in ("format", "stand-alone")}
    stems = (re.escape(word[:-1] if len(word) > 3 and value == 1 else word) for word in words)
    return re.compile(rf"(?<![a-zа-я])(?:{'|'.join(stems)})(?![a-zа-я]{{4}})", re.IGNORECASE)


@cache
def _units(language: str | None) -> set[str]:
    """The names and symbols of CLDR's units and currencies."""
    locale = locale_of(language or "en")
    if not locale:
        return set()
    names = [name for unit in locale.unit_display_names.values() for name in unit.values()]
    names += [f"{name.split()[-1]}{ending}" for name in locale.currencies.values() for ending in ("", "s")]
    return {name.casefold() for name in [*names, *locale.currencies]} - {"in", "at", "all", "a"}
