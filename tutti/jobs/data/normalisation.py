"""One form for all the texts that look alike to a reader. A model reads this form, and writes text as it was given."""

import unicodedata
from collections.abc import Iterable

import regex

SPACE = r"[\s\x1c-\x1f\u2800]"
INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cc}]"
VARIANT = r"[\p{dt=NoBreak}\p{dt=Initial}\p{dt=Med}\p{dt=Fin}\p{dt=Iso}\p{Kangxi_Radicals}\ufb00-\ufb06\u2010]"
"""Look-alikes that typesetting leaves behind: no-break hyphens, ligatures, Arabic presentation forms and radicals."""
SHAPING = r"[\p{Join_Control}\p{Variation_Selector}\u180e\U000e0020-\U000e007f]"
"""Invisible themselves, but in some places they change how their neighbours look."""

JOINS_ON, JOINS_BACK = r"[\p{jt=D}\p{jt=L}]\p{jt=T}*", r"[\p{jt=D}\p{jt=R}]"
EMOJI = r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]"
SHAPES_NEIGHBOURS = (
    # Cursive and Indic scripts, as in Unicode's UAX #31: Persian and Sinhala cannot be spelt without these.
    rf"(?<={JOINS_ON})\u200c(?=\p{{jt=T}}*\u200c*{JOINS_BACK})",
    rf"(?<={JOINS_ON})\u200d(?!{JOINS_BACK})",
    r"(?<=\p{ccc=Virama})\p{Join_Control}|\p{Join_Control}(?=\p{ccc=Virama})",
    r"(?<=[\p{Mongolian}&&\p{L}])[\u180b-\u180f]|(?<=\p{Han})\p{Variation_Selector}",
    rf"(?<={EMOJI})[\ufe0e\ufe0f]|\ufe0f(?=\u20e3)|(?<={EMOJI}\ufe0f?)\u200d(?={EMOJI})",
    r"(?<=\U0001f3f4[\U000e0020-\U000e007e]{0,7})[\U000e0020-\U000e007f]",
)

_UNUSUAL = regex.compile(rf"[[{SPACE}{INVISIBLE}{VARIANT}]--[ \ufdf0-\ufdff]]", regex.V1)
_SPACE, _SHAPING, _VARIANT = (regex.compile(pattern, regex.V1) for pattern in (SPACE, SHAPING, VARIANT))
_IDLE = regex.compile(rf"(?={SHAPING})(?!{'|'.join(SHAPES_NEIGHBOURS)}).", regex.V1)
_BLANK = regex.compile(rf"[{SPACE}{INVISIBLE}]*+", regex.V1)


def normalised(texts: Iterable[str]) -> list[str]:
    """In NFC, with one plain space between words and no invisible character. Case, width and quotes stay."""
    return [" ".join(text.split()) if "  " in text else text for text in map(plain_characters, texts)]


def plain_characters(text: str) -> str:
    """`normalised`, but for runs of spaces."""
    if not (text.isascii() and text.isprintable()):
        if _UNUSUAL.search(text):
            text = _IDLE.sub("", text.translate(_PLAIN))
        text = unicodedata.normalize("NFC", text)
    return text.strip(" ")


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return _BLANK.fullmatch(text) is not None


class _Plain(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if _SPACE.match(character):
            character = " "
        elif _UNUSUAL.match(character) and not _SHAPING.match(character):
            variant = _VARIANT.match(character)
            character = unicodedata.normalize("NFKC", character).replace("\u2010", "-") if variant else ""
        return self.setdefault(code, character)


_PLAIN = _Plain()
