"""Language codes, however they are spelt."""

import re
from contextlib import suppress
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from tutti.jobs.errors import InputError

WRITTEN_AS_CHINESE = {"gan", "hak", "lzh", "nan", "wuu", "yue"}
WITHOUT_SPACES = {"ja", "km", "lo", "my", "th", "zh"}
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


def uses_spaces(code: str) -> bool:
    """Whether the language is written with spaces between its words."""
    return canonical(code) not in WITHOUT_SPACES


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
