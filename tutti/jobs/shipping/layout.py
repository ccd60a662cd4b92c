"""Cutting a string into the parts that a model translates. What lies around them is carried over as it is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import regex

from tutti.jobs.data.normalisation import normalised
from tutti.jobs.shipping.spans import SLOT, TAG_NAME, Finder, Marked, Span, pairs

BREAK = regex.compile(r"(?<![^\S\t\n\r])[^\S\t\n\r]*+[\t\n\r]\s*+")
WRAP = regex.compile(r"(?<=[\p{L},]) *\r?\n *(?=\p{Ll})")
"""A line break inside a sentence."""
BLOCK_TAGS = {
    "blockquote",
    "br",
    "dd",
    "div",
    "dl",
    "dt",
    "hr",
    "li",
    "ol",
    "p",
    "pre",
    "table",
    "td",
    "th",
    "tr",
    "ul",
}
BLOCK_TAGS |= {f"h{level}" for level in range(1, 7)}
LETTER = regex.compile(r"\p{L}")


@dataclass
class Part:
    core: Marked
    """What a model translates. Only a string that has nothing to translate has a part with an empty one."""
    joint: str | None = None
    """What joins it to the part before. None in a string's first part."""
    before: str = ""
    after: str = ""

    def around(self, text: str) -> str:
        return self.before + text + self.after


@dataclass(frozen=True)
class Layout:
    finder: Finder | None
    split: Callable[[str], list[str]]
    """From a text to its sentences."""
    separator: str
    """What stands between two sentences in the target language."""

    def parts(self, string: str) -> list[Part]:
        marked = self.finder.mark(string) if self.finder else Marked(string)
        if string and not marked.spans and string.isprintable() and normalised([string]) == [string]:  # As most are.
            sentences = enumerate(self.split(string))
            return [Part(Marked(text), self.separator if index else None) for index, text in sentences]
        parts, fixed = list[Part](), ""
        for item in self._items(marked):
            if isinstance(item, str):
                fixed += item
            else:
                parts.append(Part(item, joint=fixed) if parts else Part(item, before=fixed))
                fixed = ""
        parts = parts or [Part(Marked(""))]
        parts[-1].after = fixed
        return parts

    def _items(self, marked: Marked) -> Iterator[Marked | str]:
        """In order, the cores and the fixed text."""
        for block in _blocks(marked, wraps=self.finder is not None):
            if isinstance(block, str):
                yield block
                continue
            text = block.text.strip()
            start = block.text.index(text[:1]) if text else len(block.text)
            yield block.text[:start]
            (plain,) = normalised([text])
            for index, sentence in enumerate(block.cut(self.split(plain) if plain else [])):
                yield self.separator * bool(index)
                yield from _peeled(sentence)
            yield block.text[start + len(text) :]


def _blocks(marked: Marked, wraps: bool) -> Iterator[Marked | str]:
    """Cut at tabs, at line breaks and at tags such as <p>. With `wraps`, a break inside a sentence becomes a span."""
    text, spans, start, remaining = "", list[Span](), 0, iter(marked.spans)
    for found in regex.finditer(f"{SLOT}|{BREAK.pattern}" if marked.spans else BREAK.pattern, marked.text):
        text += marked.text[start : found.start()]
        span, start = next(remaining) if found[0] == SLOT else Span("space", found[0]), found.end()
        if span.kind == "space" and wraps and WRAP.match(marked.text, found.start()):
            text, spans = f"{text} {SLOT} ", [*spans, span]
        elif span.kind == "space" or _is_block(span):
            yield from (Marked(text, tuple(spans)), span.text)
            text, spans = "", []
        else:
            text += SLOT
            spans.append(span)
    yield Marked(text + marked.text[start:], tuple(spans))


def _is_block(span: Span) -> bool:
    name = TAG_NAME.match(span.text) if span.kind == "tag" else None
    return name is not None and name[2].lower() in BLOCK_TAGS


def _peeled(sentence: Marked) -> Iterator[Marked | str]:
    """A model need not see an emoji at either end, or tags that enclose all or reach beyond."""
    text, spans, before, after = sentence.text, sentence.spans, "", ""
    if spans and not LETTER.search(text):
        yield sentence.filled()
        return
    while spans:
        partners = pairs(spans)
        encloses = partners.get(0) == len(spans) - 1 and text[0] == text[-1] == SLOT
        first = text[0] == SLOT and (encloses or (spans[0].kind in ("emoji", "tag") and 0 not in partners))
        last = text[-1] == SLOT and spans[-1].kind in ("emoji", "tag") and len(spans) - 1 not in partners.values()
        if first:
            rest = text[1:].lstrip()
            before, text, spans = before + spans[0].text + text[1 : len(text) - len(rest)], rest, spans[1:]
        elif last:
            rest = text[:-1].rstrip()
            after, text, spans = text[len(rest) : -1] + spans[-1].text + after, rest, spans[:-1]
        else:
            break
    yield from (before, Marked(text, spans), after)
