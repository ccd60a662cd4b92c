"""Translators' XML: TMX translation memories, and XLIFF 1.2 and 2."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from tutti.jobs.data.formats.markup import XML_LANG, any_namespace, elements, inherited, text_of
from tutti.jobs.data.formats.request import Records, Request
from tutti.jobs.errors import InputError
from tutti.jobs.language import closest, is_code

CODES = any_namespace("bpt", "ept", "it", "ph", "ut")
"""These hold the original document's formatting codes, and no text."""

UNFINISHED = ("new", "needs-translation")


def read_tmx(path: Path, request: Request) -> Records:
    """The units that have all the languages."""
    found: set[str] = set()
    matched, languages = False, (request.name,) if request.name and len(request.roles) == 1 else request.languages
    if not all(languages):
        raise InputError("say which language to take from this translation memory, as in FILE#en.", path)
    for unit in elements(path, "tu"):
        etree.strip_elements(unit, *CODES, with_tail=False)
        segments = {
            variant.get(XML_LANG) or variant.get("lang", ""): text_of(segment)
            for variant in unit.iterfind("{*}tuv")
            for segment in variant.iterfind("{*}seg")
        }
        found.update(segments)
        labels = [label for language in languages if (label := closest(tuple(segments), language))]
        if len(set(labels)) == len(languages):
            matched = True
            yield [segments[label] for label in labels]
        elif request.must_line_up:
            yield [""]
    if not matched:
        present = f"Its languages are {', '.join(sorted(found))}." if found else "It has no <tu> with a <seg>."
        raise InputError(f"no unit has {' and '.join(languages)}. {present}", path)


def read_xliff(path: Path, request: Request) -> Records:
    """The translated segments. A file may hold several pairs of languages, and serves in either direction."""
    found: set[str] = set()
    matched = False
    for unit in elements(path, "trans-unit", "unit"):
        if not is_translatable(unit):
            continue
        labels = _languages_of(unit)
        found.add(" to ".join(label or "any language" for label in labels))
        if sides := _sides(labels, request):
            matched = True
            document = next((file.get("original") or "" for file in unit.iterancestors("{*}file")), "")
            for pair in _segments(unit):
                if request.must_line_up or all(map(str.strip, pair)):
                    yield [pair[side] for side in sides] + ([document, ""] if request.labelled else [])
    if not matched:
        present = f"It translates {', '.join(sorted(found))}." if found else "It has no <trans-unit> or <unit>."
        raise InputError(f"no unit has {' and '.join(request.languages) or 'text'}. {present}", path)


def is_translatable(unit: Any) -> bool:
    return inherited(unit, "translate") != "no" and unit.get("restype") != "x-gettext-domain-header"


def is_placeholder(holder: Any, source: Any, target: Any) -> bool:
    """Whether a target only repeats its source, with a state that says so."""
    is_new = target is not None and (target.get("state") in UNFINISHED or holder.get("state") == "initial")
    return is_new and text_of(target) == text_of(source)


def _languages_of(unit: Any) -> tuple[str, str]:
    target = unit.find("{*}target")
    own = None if target is None else target.get(XML_LANG)
    return inherited(unit, "source-language", "srcLang"), inherited(unit, "target-language", "trgLang") or own or ""


def _sides(labels: tuple[str, str], request: Request) -> list[int]:
    """For each role, 0 for the unit's source or 1 for its target. None of them if its languages are others."""
    forward = [int(role != "source") for role in request.roles]
    for sides, strict in ((forward, False), ([1 - side for side in forward], True)):
        if all(
            closest((labels[side],), language) or not (strict or (language and is_code(labels[side])))
            for side, language in zip(sides, request.languages, strict=True)
        ):
            return sides
    return []


def _segments(unit: Any) -> Iterator[tuple[str, str]]:
    for point in unit.iter("{*}cp"):  # A character that XML cannot hold, and no sentence does.
        point.text = " "
    etree.strip_elements(unit, *CODES, with_tail=False)
    target = unit.find("{*}target")
    if target is not None and target.get("state") in UNFINISHED:
        target = None
    sentences, translations = (_marked(element) for element in (unit.find("{*}seg-source"), target))
    if sentences and (translations or not text_of(target).strip()):
        yield from ((text, translations.get(mark, "")) for mark, text in sentences.items())
    elif (source := unit.find("{*}source")) is not None:
        yield text_of(source), text_of(target)
    for segment in unit.iterfind("{*}segment"):
        source, target = segment.find("{*}source"), segment.find("{*}target")
        yield text_of(source), "" if is_placeholder(segment, source, target) else text_of(target)


def _marked(element: Any) -> dict[str, str]:
    """The sentences into which XLIFF 1.2 may cut a unit, by their ids."""
    marks = () if element is None else element.iter("{*}mrk")
    return {mark.get("mid"): text_of(mark) for mark in marks if mark.get("mtype") == "seg"}
