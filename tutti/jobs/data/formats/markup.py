"""Parsing XML safely: as a stream, with nothing fetched, and with libxml2's bound on the growth of entities."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tutti.jobs.errors import InputError
from tutti.jobs.lines import iter_bytes

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def elements(path: Path, *tags: str) -> Iterator[Any]:
    """Each whole element of these names, in any namespace. Its ancestors have their attributes."""
    from lxml import etree

    parser = etree.XMLPullParser(
        tag=any_namespace(*tags), resolve_entities="internal", no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        for index, block in enumerate(iter_bytes(path)):
            parser.feed(block if index else re.sub(rb"^\s+(?=<)", b"", block))
            for _, element in parser.read_events():
                yield element
                element.clear(keep_tail=True)
                while element.getprevious() is not None:  # Or the whole file would gather in memory.
                    del element.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(f"not well-formed XML: {error.msg}.", path, error.lineno or None) from None


def any_namespace(*tags: str) -> list[str]:
    return [f"{{*}}{tag}" for tag in tags]


def text_of(element: Any) -> str:
    return "" if element is None else "".join(element.itertext())


def inherited(element: Any, *names: str) -> str:
    """The first of these attributes on the element, or else on its nearest ancestor that has one."""
    holders = (element, *element.iterancestors())
    return next((value for holder in holders for name in names if (value := holder.get(name))), "")
