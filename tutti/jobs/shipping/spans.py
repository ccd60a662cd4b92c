"""The spans of a text that must not be translated: placeholders, tags, links and emoji."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple, Self, cast

import regex

Kind = Literal["placeholder", "tag", "link", "emoji", "number", "space"]

SLOT = "\ufffc"
"""Unicode's object replacement character, which holds a span's place."""

_FORMAT = r"[#0+'-]*+(?:\d++|\*)?(?:\.(?:\d++|\*))?(?:(?:hh?|ll?|[Lzjt])(?=[diouxXeEfFgGcs]))?[a-zA-Z@]"
_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}+\}){0,200}+\}){0,400}+\}"
_IN_URL = r"""[[!-~\p{L}\p{M}\p{N}]--[<>"`{}()\p{DI}\u20e3\p{lb=ID}\p{lb=CJ}\p{lb=SA}\p{Hangul}]]"""
PATTERNS = {
    "placeholder": (
        rf"%%|(?<!\d)%(?:\d++\$)?{_FORMAT}|%(?:\d++\$)?{_FORMAT}(?![a-z])|%L?[1-9](?!\d)",  # printf and Qt, not 50%ige.
        rf"%\([^()\s]{{1,100}}\){_FORMAT}|%<\w++>{_FORMAT}",
        rf"[$#%]?{_BRACES}|<%.{{1,200}}?%>|\$\(\w++\)|(?<![A-Za-z0-9])\$[A-Za-z_][A-Za-z0-9_]*+|{SLOT}",
    ),
    "tag": (
        r"""</?(?:[A-Za-z][A-Za-z0-9_:.-]*+|\d{1,2})(?:\s(?:"[^"]{0,2000}+"|[^<>]){0,500}+)?/?>|<!--.{0,2000}?-->""",
        r"&(?!(?:amp|apos|quot|#39);)(?:[A-Za-z]{2,10}|#x?[0-9A-Fa-f]{2,6});",  # Those four may rightly be translated.
    ),
    "link": (
        # Letters of a script without spaces continue a URL only after a slash. Its last character is no punctuation.
        rf"(?<![A-Za-z0-9])(?:[A-Za-z]{{2,10}}://|www\.|mailto:)"
        rf"(?:[/=][\p{{L}}--\p{{ASCII}}]++|\({_IN_URL}{{0,100}}+\)|{_BRACES}|{_IN_URL}(?![\ufe0f\u20e3]))+"
        r"(?<![.,;:!?'\]*])",
        r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++",
    ),
    "emoji": (r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}]|[0-9#*]\ufe0f?\u20e3)\X",),
}
MAY_HOLD_SPANS = re.compile(
    "[%{}<>$&@\xa9\xae\u203c\u2049\u20e3-\u2bff\u3030\u303d\u3297\u3299\ufffc\U0001f000-\U0001fffd]|://|www\\."
)
"""A far quicker test, which most sentences fail."""

TAG_NAME = re.compile(r"<(/?)([^\s/>!]+)")
VOID_TAGS = {"area", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
BY_POSITION = re.compile(r"%(?![%(<{]|\d+\$|L?\d$)|\{[:!}]")


class Span(NamedTuple):
    kind: Kind
    text: str

    @property
    def tag(self) -> tuple[bool, str] | None:
        """Whether it closes an element, and the element's name. None for all but an opening or a closing tag."""
        found = TAG_NAME.match(self.text) if self.kind == "tag" and not self.text.endswith("/>") else None
        return (bool(found[1]), found[2].lower()) if found and found[2].lower() not in VOID_TAGS else None

    @property
    def is_positional(self) -> bool:
        """Whether it is filled by its place among the others, as `%s` and `{}` are, and so must keep that place."""
        return self.kind == "placeholder" and BY_POSITION.match(self.text) is not None


class Marked(NamedTuple):
    """A text with a SLOT in the place of each span."""

    text: str
    spans: tuple[Span, ...] = ()

    @property
    def places(self) -> list[int]:
        return [found.start() for found in re.finditer(SLOT, self.text)]

    def filled(self, texts: Iterable[str] | None = None) -> str:
        """With the spans back in their places, or with other `texts` there."""
        if not self.spans:
            return self.text
        fillings = (span.text for span in self.spans) if texts is None else texts
        return "".join(chain.from_iterable(zip(self.text.split(SLOT), [*fillings, ""], strict=True)))

    def cut(self, pieces: Iterable[str]) -> Iterator[Self]:
        """Consecutive pieces of its text, each with its own spans."""
        start = 0
        for piece in pieces:
            yield type(self)(piece, self.spans[start : (start := start + piece.count(SLOT))])


class Finder:
    """`patterns` are the user's own regular expressions. What they match is a placeholder."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._own = [regex.compile(pattern) for pattern in patterns]

    def may_find(self, text: str) -> bool:
        return bool(self._own or MAY_HOLD_SPANS.search(text))

    def mark(self, text: str, like: Marked | None = None) -> Marked:
        """In a translation of `like`, `%5` is no placeholder if the source has the number 5: Turkish writes 5% so."""
        if not self.may_find(text):
            return Marked(text)
        found = [(match.span(), "placeholder") for own in self._own for match in own.finditer(text) if match[0]]
        found += [(match.span(), match.lastgroup) for match in _usual().finditer(text)]
        if like is not None:
            percentages = {f"%{digits}" for digits in re.findall(r"\d+", like.text)} - {
                span.text for span in like.spans
            }
            found = [each for each in found if text[slice(*each[0])] not in percentages]
        pieces, spans, done = [], [], 0
        for (start, end), kind in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
            if start >= done:
                pieces.append(text[done:start])
                spans.append(Span(cast(Kind, kind), text[start : (done := end)]))
            elif end > done:  # Of two that overlap, neither may be cut.
                spans[-1] = Span("placeholder", spans[-1].text + text[done : (done := end)])
        return Marked(SLOT.join([*pieces, text[done:]]), tuple(spans))


def pairs(spans: Sequence[Span]) -> dict[int, int]:
    """For each opening tag that is properly closed, the index of its closing tag."""
    found, opened = {}, list[tuple[int, tuple[bool, str]]]()
    for index, span in enumerate(spans):
        if tag := span.tag:
            if tag[0] and opened and opened[-1][1] == (False, tag[1]):
                found[opened.pop()[0]] = index
            else:
                opened.append((index, tag))
    return found


def unpaired(spans: Sequence[Span]) -> list[Span]:
    """The tags that are left, in order. A translation is well nested if it leaves the same as its source."""
    paired = set(chain.from_iterable(pairs(spans).items()))
    return [span for index, span in enumerate(spans) if span.tag and index not in paired]


def broken_kinds(source: Sequence[Span], translation: Sequence[Span]) -> set[Kind]:
    """The kinds of which a span is lost, changed, repeated, invented, out of order or badly nested."""
    broken = {span.kind for span, _ in Counter(source).items() ^ Counter(translation).items()}
    if [span for span in source if span.is_positional] != [span for span in translation if span.is_positional]:
        broken.add("placeholder")
    if unpaired(source) != unpaired(translation):
        broken.add("tag")
    return broken


@cache
def _usual() -> regex.Pattern:
    return regex.compile(
        "|".join(f"(?P<{kind}>{'|'.join(each)})" for kind, each in PATTERNS.items()), regex.V1 | regex.S
    )
