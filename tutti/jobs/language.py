"""Language codes, however they are spelt, and how each language is written."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from tutti.jobs.errors import InputError

WRITTEN_AS_CHINESE = {"gan", "hak", "lzh", "nan", "wuu", "yue"}
WITHOUT_ANY_SPACES = {"Bopo", "Hanb", "Hani", "Hans", "Hant", "Hira", "Hrkt", "Jpan", "Kana", "Yiii"}
WITHOUT_WORD_SPACES = WITHOUT_ANY_SPACES | {"Bali", "Java", "Khmr", "Lana", "Laoo", "Mymr", "Talu", "Thai", "Tibt"}
"""Scripts, by their ISO 15924 codes."""
WITH_DOTLESS_I = {"az", "crh", "gag", "tr"}
DOTLESS_CAPITAL = re.compile("I(?![\u0300-\u036f])")
COUNTRIES = {"cn": "zh", "jp": "ja"}
"""Often mistaken for languages, which would silently pick the wrong tokeniser."""


@cache
def standard(code: str) -> str:
    """The usual spelling of a BCP 47 tag, with its script and region: `zh_hans` and `cmn-Hans` are `zh-Hans`."""
    import langcodes

    if code.lower() in COUNTRIES:
        raise InputError(f"'{code}' is a country, not a language. Did you mean '{COUNTRIES[code.lower()]}'?")
    try:
        tag = langcodes.standardize_tag(code, macro=True)
    except ValueError:
        tag = ""
    if not re.fullmatch(r"[a-z]{2,3}(-.+)?", tag):
        raise InputError(f"'{code}' is not a language code. Use one such as en, de, zh or pt-BR.")
    return tag


def is_code(text: str) -> bool:
    try:
        standard(text)
    except InputError:
        return False
    return True


def canonical(code: str) -> str:
    """The language alone, as tokenisers know it: `zh`, `zh-CN`, `zh_Hans` and `cmn` are all `zh`."""
    language = standard(code).partition("-")[0]
    return "zh" if language in WRITTEN_AS_CHINESE else language


@cache
def script(code: str) -> str:
    """The script that the code names, or else the one that CLDR finds likeliest for the language."""
    import langcodes

    named = langcodes.get(standard(code))
    return str((named if named.script or canonical(code) != "zh" else langcodes.get("zh")).maximize().script)


def uses_spaces(code: str) -> bool:
    """Whether the language is written with spaces between its words."""
    return script(code) not in WITHOUT_WORD_SPACES


def sentence_separator(code: str) -> str:
    """Thai, Khmer, Burmese and Tibetan have no spaces between words, but do have one between sentences."""
    return "" if script(code) in WITHOUT_ANY_SPACES else " "


def lowercased(texts: Iterable[str], code: str | None) -> list[str]:
    """Unicode's lowercase, with its rule for Turkish and Azerbaijani, where I is the capital of ı, and İ of i."""
    if code and canonical(code) in WITH_DOTLESS_I:
        texts = (DOTLESS_CAPITAL.sub("ı", text.replace("I\u0307", "i").replace("İ", "i")) for text in texts)
    return [text.lower() for text in texts]


def uppercased(text: str, code: str) -> str:
    """Unicode's uppercase, with its rule for Turkish, and without the accents that Greek leaves off capitals."""
    if canonical(code) == "el":
        return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).replace("\u0301", "").upper())
    return (text.replace("i", "İ") if canonical(code) in WITH_DOTLESS_I else text).upper()


@cache
def closest(labels: tuple[str, ...], language: str) -> str | None:
    """The label that best names `language`. Another region will do, but not another script."""
    import langcodes

    distances = {}
    for label in labels:
        with suppress(InputError):
            if canonical(label) == canonical(language):
                distances[label] = langcodes.tag_distance(language, standard(label))
    best = min(distances, key=distances.__getitem__, default=None)
    return best if best and distances[best] <= 10 else None


Language = Annotated[str, AfterValidator(standard)]
