"""WMT's test sets: the XML of 2021 and later, and the SGM of earlier years, which NIST and IWSLT use too.

One file may hold a source, several references and many systems' outputs. Each segment has a document and an id.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tutti.jobs.archives import split_member, unreadable_refused
from tutti.jobs.data.formats.markup import any_namespace, elements, text_of
from tutti.jobs.data.formats.request import Request, Role, one_line
from tutti.jobs.data.segments import NamedText, Segment
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.language import closest, is_code

ROLES: dict[str, Role] = {"src": "source", "ref": "target", "hyp": "output", "tst": "output"}
ROLE_TITLES = {"source": "source", "target": "reference", "output": "system output", "text": "text"}
SGM_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(\s[^<>]*|/)?>", re.IGNORECASE)
SGM_ATTRIBUTE = re.compile(r"""(?<!\w)(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s/]+))""")
SGM_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")

Key = tuple[str, str, int]
"""A segment's document and id, and how many segments had both before it."""


class Author(NamedTuple):
    role: Role
    name: str
    language: str


@dataclass
class Contents:
    texts: dict[Author, dict[Key, str]] = field(default_factory=dict)
    segments: dict[Key, Segment] = field(default_factory=dict)
    suites: set[Key] = field(default_factory=set)
    """The segments of test suites, which are translated with the set and scored apart from it."""

    def add(self, author: Author, segment: Segment, text: str, repeat: int) -> Key:
        key = (segment.document, segment.id, repeat)
        self.segments.setdefault(key, segment)
        self.texts.setdefault(author, {})[key] = one_line(text)
        return key


def read_wmt(path: Path, request: Request, sgm: bool) -> list[NamedText]:
    """The texts of the one role that is asked for. There is at least one, and references come fullest first."""
    contents = _contents(path, sgm, request.encoding)
    chosen = _chosen(contents, path, request, sgm)
    is_reference = request.roles == ("target",)
    keys = [key for key in contents.segments if is_reference or any(key in contents.texts[one] for one in chosen)]
    scored = _scored(contents, chosen if is_reference else [one for one in contents.texts if one.role == "target"], sgm)
    texts = []
    for author in sorted(chosen, key=lambda one: -len(contents.texts[one])) if is_reference else chosen:
        own = keys if is_reference else [key for key in keys if key in contents.texts[author]]
        text = NamedText(
            name=f"{path}#{author.name}" if author.name and (request.name or len(chosen) > 1 or not sgm) else str(path),
            lines=[contents.texts[author].get(key, "") for key in own],
            segments=[contents.segments[key] for key in own],
            scored=[key in scored for key in own],
        )
        texts.append(text)
    return texts


def has_references(path: Path, request: Request) -> bool:
    return any(author.role == "target" for author in _contents(path, False, request.encoding).texts)


def _scored(contents: Contents, references: list[Author], sgm: bool) -> set[Key]:
    """As in sacreBLEU: no test suite, and no segment that lacks a reference."""
    if sgm or not references:
        return contents.segments.keys() - contents.suites
    return {key for author in references for key, text in contents.texts[author].items() if text} - contents.suites


def _chosen(contents: Contents, path: Path, request: Request, sgm: bool) -> list[Author]:
    [role], [language] = request.roles, request.languages
    authors = list(contents.texts)
    if request.name and not (authors := [one for one in authors if one.name == request.name]):
        names = {one.name for one in contents.texts if one.name}
        raise InputError(f"it has no system or translator '{request.name}'. {suggestion(request.name, names)}", path)
    fitting = [one for one in authors if not (language and one.language) or closest((one.language,), language)]
    chosen = [one for one in fitting if one.role == role]
    if sgm or request.name:  # People wrap any text in any of the three kinds of set.
        chosen = chosen or fitting
    elif role != "output":  # A set can be used in the other direction.
        chosen = chosen or [one for one in fitting if one.role != "output" and one.language and language]
    if not chosen:
        found = dict.fromkeys(f"{ROLE_TITLES[one.role]} in {one.language or 'some language'}" for one in authors)
        wanted = ROLE_TITLES[role] + (f" in {language}" if language else "")
        raise NoSuchTextError(f"it has no {wanted}, only: {', '.join(found)}.", path)
    if language and (best := closest(tuple(one.language for one in chosen), language)):
        chosen = [one for one in chosen if one.language in (best, "")]
    if len(languages := sorted({one.language for one in chosen if one.language})) > 1:
        raise InputError(f"it has a {ROLE_TITLES[role]} in each of {', '.join(languages)}. Give the language.", path)
    return chosen


class NoSuchTextError(InputError):
    """The file is sound, but has nothing in the role and language that were asked for."""


def _contents(path: Path, sgm: bool, encoding: str) -> Contents:
    with unreadable_refused(path):
        status = split_member(path)[0].stat()
    return _parsed(path, sgm, encoding, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=2)
def _parsed(path: Path, sgm: bool, encoding: str, stamp: tuple[int, ...]) -> Contents:
    """Once for a file that is asked for its source, its references and its outputs in turn."""
    contents = _parse_sgm(path, encoding) if sgm else _parse_xml(path)
    if not contents.texts:
        expected = "no <seg>" if sgm else "no <doc> with a <src>, <ref> or <hyp>, as WMT's has"
        fix = "Tutti reads the XML of WMT, NIST and IWSLT, TMX and XLIFF. Plain text needs another extension."
        raise InputError(f"it has {expected}. {fix}", path)
    return contents


def _parse_xml(path: Path) -> Contents:
    contents, seen = Contents(), Counter[str]()
    for document in elements(path, "doc"):
        name, domain = (_tidy(document.get(attribute, "")) for attribute in ("id", "domain"))
        for part in document.iterchildren(*any_namespace("src", "ref", "hyp")):
            role, label = ROLES[part.tag.rpartition("}")[2]], part.get("lang") or part.get("language", "")
            author = Author(role, part.get("system") or part.get("translator", ""), label if is_code(label) else "")
            for number, element in enumerate(part.iter("{*}seg"), 1):
                segment = Segment(name, domain, _tidy(element.get("id", str(number))))
                if (name, segment.id, seen[name]) in contents.texts.get(author, ()):
                    raise InputError(f"'{name}' has segment {segment.id} twice.", path, element.sourceline)
                key = contents.add(author, segment, text_of(element), seen[name])
                if document.get("testsuite") is not None:
                    contents.suites.add(key)
        seen[name] += 1
    return contents


def _parse_sgm(path: Path, encoding: str) -> Contents:
    """Its languages are ignored, since real files say `any`, `English` or `cz`."""
    contents, seen = Contents(), Counter[tuple[Author, str, str]]()
    role: Role = "text"
    of_set, of_document, number = dict[str, str](), dict[str, str](), 0
    for tag, attributes, text in _sgm_elements(path, encoding):
        if tag == "doc":
            of_document, number = attributes, 0
        elif tag != "seg":
            role, of_set = ROLES[tag[:3]], attributes
        else:
            known, number = of_set | of_document, number + 1
            author = Author(role, known.get("refid") or known.get("sysid", ""), "")
            domain = known.get("domain") or known.get("genre", "")
            segment = Segment(known.get("docid", ""), domain, attributes.get("id", str(number)))
            contents.add(author, segment, text, seen[author, segment.document, segment.id])
            seen[author, segment.document, segment.id] += 1
    return contents


def _sgm_elements(path: Path, encoding: str) -> Iterator[tuple[str, dict[str, str], str]]:
    """Each opening tag, its attributes and a segment's text. No XML parser takes these files: & and < stand bare."""
    whole = "\n".join(Request((), (), encoding=encoding).lines(path))
    tags = SGM_TAG.finditer(whole)
    for tag in tags:
        name, rest, text = tag[2].lower(), tag[3] or "", ""
        if name == "seg" and not rest.endswith("/"):
            end = next(tags, None)
            if tag[1] or not end or (end[1], end[2].lower()) != ("/", "seg"):
                line = whole.count("\n", 0, tag.start()) + 1
                raise InputError("<seg> and </seg> do not pair up here. Is the file cut short?", path, line)
            text = _unescaped(whole[tag.end() : end.start()])
        if not tag[1]:
            pairs = SGM_ATTRIBUTE.findall(rest)
            yield name, {key.lower(): _tidy(_unescaped("".join(value))) for key, *value in pairs}, text


def _unescaped(text: str) -> str:
    if cdata := re.fullmatch(r"\s*<!\[CDATA\[(.*)]]>\s*", text, re.DOTALL):
        return cdata[1]
    return SGM_ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _tidy(label: str) -> str:
    return " ".join(label.split())
