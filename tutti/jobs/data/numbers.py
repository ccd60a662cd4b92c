"""The values of the numbers in a text, as its language writes them. The conventions are CLDR's."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache

from babel import Locale, UnknownLocaleError
from babel.numbers import get_decimal_symbol

from tutti.jobs.data.normalisation import plain_characters
from tutti.jobs.language import canonical, standard

NUMBER = re.compile(
    r"""(?P<minus>(?<![^\s(])[-−])?(?:
        # Groups of three, or of two and then three as in India, and perhaps a fraction.
        (?P<whole>(?!0)\d{1,3}(?P<group>[., '’٬])(?:(?:\d\d,){1,8}|(?:\d{3}(?P=group)){0,8})\d{3})
        (?:(?!(?P=group))[.,٫](?P<fraction>\d+))?(?!\d|[.,]\d)
        |(?P<digits>\d+(?:[.,٫]\d+)*)
    )""",
    re.VERBOSE,
)
SEPARATOR = re.compile(r"\D")
LONGEST = 100
"""A longer run of digits is a code, and takes no word such as "million"."""


def numbers(text: str, language: str | None, scales: bool = True) -> list[Decimal]:
    """`1,500.5` in English, `1 500,5` in French and `۱٬۵۰۰٫۵` in Persian are one value. Number words are left out.

    With `scales`, so are `1.5 million` and `150万`. Where the language is unknown, `1,500` and `1.500` are both 1500.
    """
    if not re.search(r"\d", text):
        return []
    text, values, last_end, last_scale = plain_characters(text), list[Decimal](), -1, 1
    decimal_mark, scale_word, scale_of = _conventions(language)
    for match in NUMBER.finditer(text):
        *others, value = _values(match, decimal_mark)
        word = scale_word.match(text, match.end()) if scales and len(match[0]) < LONGEST else None
        scale = scale_of.get(word[1].casefold(), 1) if word else 1
        if word:
            value *= scale
        if match.start() == last_end and value < last_scale:  # As in 3万5000.
            values[-1] += value
        else:
            values += [*others, value.copy_negate() if match["minus"] and not others else value]
        last_end, last_scale = word.end() if word else -1, scale
    return values


def scale_after(text: str, end: int, language: str | None) -> int:
    """What the word at `end` multiplies the number before it by: 1, unless it is a word such as "million"."""
    _, scale_word, scale_of = _conventions(language)
    word = scale_word.match(text, end)
    return scale_of.get(word[1].casefold(), 1) if word else 1


def _values(match: re.Match[str], decimal_mark: str | None) -> list[Decimal]:
    """One number, or the several of a date, a version or a list."""
    parts = SEPARATOR.split(match["whole"] or match["digits"])
    if match["whole"] and (match["fraction"] or len(parts) > 2 or match["group"] != decimal_mark):
        return [Decimal(f"{''.join(parts)}.{match['fraction'] or ''}")]
    return [Decimal(".".join(parts))] if len(parts) == 2 else list(map(Decimal, parts))


@cache
def _conventions(language: str | None) -> tuple[str | None, re.Pattern[str], dict[str, int]]:
    """The decimal mark, a pattern for words such as "million", and what each of them multiplies by."""
    locale = locale_of(language) if language else None
    scales = _scales(locale) if locale else {}
    words = "|".join(map(re.escape, sorted(scales, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"\s?({words})(?![a-zа-я])", re.IGNORECASE)
    return get_decimal_symbol(locale) if locale else None, pattern, scales


@cache
def locale_of(language: str) -> Locale | None:
    for code in (standard(language), canonical(language)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(code, sep="-")
    return None


def _scales(locale: Locale) -> dict[str, int]:
    """From patterns such as `00 million` for 10,000,000. A short Latin form, such as `M`, is more often a unit."""
    scales = {}
    for plurals in locale.compact_decimal_formats.values():
        for patterns in plurals.values():
            for magnitude, pattern in patterns.items():
                found = re.fullmatch(r"(0+) ?([^0;]+)", plain_characters(pattern.pattern).replace("'", ""))
                if found and not (found[2].isascii() and len(found[2]) < 3):
                    scales[found[2].casefold().rstrip(".")] = int(magnitude) // 10 ** (len(found[1]) - 1)
    return scales
