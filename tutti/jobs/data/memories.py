"""Translators' files: TMX translation memories and gettext catalogues."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polib
from lxml import etree

from tutti.jobs.data.settings import Text
from tutti.jobs.errors import InputError
from tutti.jobs.language import closest, is_code
from tutti.jobs.lines import iter_bytes, iter_lines, write_lines

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
MARKUP = [f"{{*}}{tag}" for tag in ("bpt", "ept", "it", "ph", "ut")]
"""These hold the original document's formatting codes, and no text."""


def read_tmx(path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    """The units that have all of `languages`."""
    found: set[str] = set()
    matched = False
    for unit in _units(path):
        etree.strip_elements(unit, *MARKUP, with_tail=False)
        segments = {
            variant.get(XML_LANG) or variant.get("lang", ""): "".join(segment.itertext())
            for variant in unit.iterfind("{*}tuv")
            for segment in variant.iterfind("{*}seg")
        }
        found.update(segments)
        labels = [label for language in languages if (label := closest(tuple(segments), language))]
        if len(set(labels)) == len(languages):
            matched = True
            yield [segments[label] for label in labels]
    if not matched:
        present = f"Its languages are {', '.join(sorted(found))}." if found else "It has no <tu> with a <seg>."
        raise InputError(f"no unit has {' and '.join(languages)}. {present}", path)


def _units(path: Path) -> Iterator[Any]:
    parser = etree.XMLPullParser(tag="{*}tu", resolve_entities="internal", no_network=True, remove_comments=True)
    try:
        for block in iter_bytes(path):
            parser.feed(block)
            for _, unit in parser.read_events():
                yield unit
                while unit.getprevious() is not None:  # Or the whole file would gather in memory.
                    del unit.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(f"not well-formed XML: {error.msg}.", path, error.lineno or None) from None


def read_gettext(path: Path, text: Text, languages: Sequence[str]) -> Iterator[list[str]]:
    """The finished translations: none that is fuzzy, obsolete or empty."""
    catalogue = _catalogue(path, text)
    # A catalogue names the language of its translations, which may be the source here.
    label = catalogue.metadata.get("Language", "").partition("@")[0]
    matches = [bool(closest((label,), language)) for language in languages]
    if is_code(label) and not any(matches):
        fix = "Name fewer files, or correct the catalogue's Language."
        raise InputError(f"its translations are in {label}, not in {' or '.join(languages)}. {fix}", path)
    sides = [1] if len(languages) == 1 else [1, 0] if matches == [True, False] else [0, 1]
    for entry in catalogue:
        if entry.obsolete or "fuzzy" in entry.flags:
            continue
        forms = [form for _, form in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
        plural = [(entry.msgid_plural, forms[:2][-1])] if entry.msgid_plural else []
        for pair in chain([(entry.msgid, forms[0])], plural):
            if all(pair):
                yield [pair[side] for side in sides]


def _catalogue(path: Path, text: Text) -> Any:
    with TemporaryDirectory() as folder:
        plain = Path(folder, "catalogue")  # Given a string instead, polib would end lines at U+2028 too.
        if text.format == "mo":
            plain.write_bytes(b"".join(iter_bytes(path)))
        else:
            write_lines(plain, iter_lines(path, text.encoding))
        try:
            return polib.mofile(str(plain)) if text.format == "mo" else polib.pofile(str(plain), encoding="utf-8")
        except Exception as error:  # A damaged catalogue fails in many ways.
            line = re.search(r"\(line (\d+)\)", str(error))
            message = f"not a valid .{text.format} file. `msgfmt --check` or `msgunfmt` will say why."
            raise InputError(message, path, int(line[1]) if line else None) from error
