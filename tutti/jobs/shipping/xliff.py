"""Filling the untranslated segments of an XLIFF 1.2 or 2 file, with their inline elements."""

import re
from collections.abc import Iterator
from copy import deepcopy
from io import BytesIO
from pathlib import Path
from typing import Any

from lxml import etree

from tutti.jobs.data.formats.markup import inherited, text_of
from tutti.jobs.data.formats.memories import is_placeholder, is_translatable
from tutti.jobs.errors import InputError
from tutti.jobs.shipping.files import Filled, Translate, check_language
from tutti.jobs.shipping.spans import Span, broken_kinds

ENCLOSING = {"g", "mrk", "pc"}
STARTS, ENDS = {"bpt", "bx", "sc", "sm"}, {"ec", "em", "ept", "ex"}
"""Each pair of these is one code, such as bold, that need not nest within the XML."""
OWN_TAG = re.compile(r"(</?xlf:\d+/?>)")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
PROLOG = re.compile(r"\ufeff?(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE(?:[^\[>]|\[.*?\])*+>)*+", re.DOTALL)


class Segment:
    """A source as one string, in which each inline element is a tag that a system carries over."""

    def __init__(self, holder: Any, source: Any) -> None:
        self.holder, self.source, self.elements, self._codes = holder, source, dict[str, Any](), dict[str, int]()
        self.text = "".join(self._pieces(source))

    def _pieces(self, parent: Any) -> Iterator[str]:
        yield parent.text or ""
        for child in parent:
            name, number = _name(child), len(self.elements)
            if _encloses(child):
                self.elements |= dict.fromkeys([f"<xlf:{number}>", f"</xlf:{number}>"], child)
                yield from (f"<xlf:{number}>", *self._pieces(child), f"</xlf:{number}>")
            else:
                if name in STARTS | ENDS:
                    number = self._codes.setdefault(
                        child.get("rid") or child.get("startRef") or child.get("id"), number
                    )
                tag = (
                    f"<xlf:{number}>" if name in STARTS else f"</xlf:{number}>" if name in ENDS else f"<xlf:{number}/>"
                )
                self.elements[tag] = child
                yield tag
            yield child.tail or ""

    def write(self, translation: str) -> bool:
        """False if its tags are not the source's, which only a system without protection can cause."""
        pieces = OWN_TAG.split(NOT_XML.sub("", translation))
        if broken_kinds(_tags(self.text), _tags(translation)):
            return False
        target = self._target()
        target.text, parents = pieces[0], [target]
        for tag, text in zip(pieces[1::2], pieces[2::2], strict=True):
            element = self.elements[tag]
            if not _encloses(element):
                parents[-1].append(deepcopy(element))
                parents[-1][-1].tail = text
            elif tag.startswith("</"):
                parents.pop().tail = text
            else:
                parents.append(etree.SubElement(parents[-1], element.tag, element.attrib))
                parents[-1].text = text
        if etree.QName(self.holder).localname == "segment":
            self.holder.attrib.update({"state": "translated", "subState": "tutti:machine"})
        else:
            target.attrib.update({"state": "needs-review-translation", "state-qualifier": "mt-suggestion"})
        return True

    def _target(self) -> Any:
        """Emptied, or new and indented as the source is."""
        if (target := self.holder.find("{*}target")) is None:
            target = etree.SubElement(self.holder, etree.QName(etree.QName(self.source).namespace, "target"))
            self.source.addnext(target)
            previous = self.source.getprevious()
            target.tail, self.source.tail = self.source.tail, self.holder.text if previous is None else previous.tail
        del target[:]
        return target


def _name(node: Any) -> str:
    """A comment has none."""
    return str(etree.QName(node).localname) if isinstance(node.tag, str) else ""


def _encloses(node: Any) -> bool:
    """Whether it holds text to translate."""
    return _name(node) in ENCLOSING and node.get("mtype") != "protected" and node.get("translate") != "no"


def _tags(text: str) -> list[Span]:
    return [Span("tag", tag) for tag in OWN_TAG.findall(text)]


def fill_xliff(data: bytes, path: Path, translate: Translate, languages: tuple[str, str]) -> Filled:
    try:
        tree = etree.parse(
            BytesIO(data), etree.XMLParser(resolve_entities="internal", no_network=True, strip_cdata=False)
        )
    except etree.XMLSyntaxError as error:
        raise InputError(f"not well-formed XML: {error.msg}.", path, error.lineno or None) from None
    if etree.QName(root := tree.getroot()).localname != "xliff":
        raise InputError(f"not an XLIFF file: it begins with <{etree.QName(root).localname}>.", path)
    segments = [segment for segment in _untranslated(root) if segment.text.strip()]
    for segment in segments:
        check_language(inherited(segment.holder, "source-language", "srcLang"), languages[0], "sources", path)
        check_language(inherited(segment.holder, "target-language", "trgLang"), languages[1], "translations", path)
    translations = translate([segment.text for segment in segments])
    filled = sum(segment.write(text) for segment, text in zip(segments, translations, strict=True))
    if not filled:
        return Filled(data, 0, len(segments))
    for file, name in (
        [(root, "trgLang")] if root.get("srcLang") else [(file, "target-language") for file in root.iter("{*}file")]
    ):
        file.set(name, file.get(name) or languages[1])
    return Filled(_serialised(tree, data), filled, len(segments) - filled)


def _untranslated(root: Any) -> Iterator[Segment]:
    for holder in root.iter("{*}trans-unit", "{*}segment"):
        source = next(
            (found for name in ("seg-source", "source") if (found := holder.find(f"{{*}}{name}")) is not None), None
        )
        if source is None or not is_translatable(holder):
            continue
        target = holder.find("{*}target")
        is_empty = target is None or not (text_of(target).strip() or (len(target) and not text_of(source).strip()))
        if is_empty or is_placeholder(holder, source, target):
            yield Segment(holder, source)


def _serialised(tree: Any, data: bytes) -> bytes:
    """With the original's declaration, encoding and line ends."""
    marks = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
    original = data.decode(encoding := marks.get(data[:2], tree.docinfo.encoding or "utf-8"))
    body: str = etree.tostring(tree.getroot(), encoding="unicode", with_tail=False)
    prolog, end = PROLOG.match(original), list(re.finditer(r"</(?:\w+:)?xliff\s*>", original))[-1].end()
    assert prolog is not None
    body = body.replace("\n", "\r\n") if "\r\n" in original else body
    return (prolog[0] + body + original[end:]).encode(encoding, "xmlcharrefreplace")
