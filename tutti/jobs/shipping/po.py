"""Filling the untranslated entries of a gettext catalogue. Every other byte stays as it was."""

import gettext
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import polib

from tutti.jobs.errors import InputError
from tutti.jobs.language import canonical
from tutti.jobs.shipping.files import Filled, Translate, check_language
from tutti.jobs.shipping.spans import Finder

STRINGS = r'(?:\s*+"(?:[^"\\\n]|\\.)*+")++'
ENTRY = re.compile(
    rf"(?P<comments>(?:^[ \t]*+#(?!~).*+\n)*+)^[ \t]*+(?:msgctxt(?P<context>{STRINGS})\s*+)?msgid(?P<id>{STRINGS})\s*+"
    rf"(?:msgid_plural(?P<plural>{STRINGS})\s*+)?(?P<forms>(?:\s*+msgstr(?:\[\d+\])?{STRINGS})++)",
    re.MULTILINE,
)
FORM = re.compile(rf"msgstr(?:\[\d+\])?({STRINGS})")
STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
CHARSET = re.compile(r"(?<=charset=)[\w-]+")
PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;\n]+)")


class Plurals(NamedTuple):
    forms: int
    form_of: Callable[[int], int]

    def sources(self, singular: str, plural: str) -> list[str]:
        """A singular such as "One file" cannot serve a form that also says 21, as Russian's first does."""
        first = self.form_of(1)
        only_one = all(self.form_of(number) != first for number in range(2, 200))
        serves = self.forms > 1 and (only_one or set(Finder().mark(plural).spans) <= set(Finder().mark(singular).spans))
        return [singular if serves and form == first else plural for form in range(self.forms)]


def fill_po(data: bytes, path: Path, translate: Translate, languages: tuple[str, str]) -> Filled:
    text, encoding = _decoded(data, path)
    if "\r" in text and "\n" not in text:
        raise InputError("its lines end in a bare carriage return, which gettext cannot read. Save it with LF.", path)
    entries = _entries(text, path)
    head = next((entry for entry in entries if not _value(entry["id"]) and not entry["context"]), None)
    header = _value(entry_forms[0]) if head and (entry_forms := FORM.findall(head["forms"])) else ""
    check_language(_field(header, "Language").partition("@")[0], languages[1], "translations", path)
    open_entries = [entry for entry in entries if _value(entry["id"]) and not all(_forms(entry))]
    if not open_entries:
        return Filled(data, 0)

    changes = {} if _field(header, "Language") else {"Language": languages[1].replace("-", "_")}
    rule = _field(header, "Plural-Forms")
    if not PLURAL_FORMS.search(rule):
        rule = _usual_rule(languages[1])
        changes |= {"Plural-Forms": rule} if any(entry["plural"] for entry in open_entries) else {}
    plurals = _plurals(rule, path)
    sources = [
        plurals.sources(_value(entry["id"]), _value(entry["plural"])) if entry["plural"] else [_value(entry["id"])]
        for entry in open_entries
    ]
    wanted = list(dict.fromkeys(source for each in sources for source in each))
    translations = dict(zip(wanted, translate(wanted), strict=True))

    newline = "\r\n" if "\r\n" in text else "\n"
    edits = {
        entry.span(): _filled(entry, [translations[source] for source in each], newline)
        for entry, each in zip(open_entries, sources, strict=True)
    }
    if not CHARSET.search(header) or "CHARSET" in header or not _can_encode("".join(edits.values()), encoding):
        changes["Content-Type"], encoding = "text/plain; charset=UTF-8", encoding if "utf-8" in encoding else "utf-8"
    if changes:
        fields = _header_with(header, changes, newline)
        edits |= {head.span("forms"): fields} if head else {(0, 0): f'msgid ""{newline}{fields}{newline * 2}'}
    pieces, done = [], 0
    for (start, end), new in sorted(edits.items()):
        pieces += [text[done:start], new]
        done = end
    return Filled("".join([*pieces, text[done:]]).encode(encoding), len(open_entries))


def _decoded(data: bytes, path: Path) -> tuple[str, str]:
    """By the charset that its header names. A template names none yet."""
    named = re.search(rb"Content-Type:[^\n]*charset=(?!CHARSET)([\w-]+)", data)
    encoding = "utf-8-sig" if data.startswith(b"\xef\xbb\xbf") else named[1].decode().lower() if named else "utf-8"
    try:
        return data.decode(encoding), encoding
    except (LookupError, UnicodeError):
        raise InputError(
            f"these bytes are not {encoding.upper()}. Save the file as UTF-8, and say so in its header.", path
        ) from None


def _entries(text: str, path: Path) -> list[re.Match[str]]:
    """polib would rewrap every entry that it saves, and so cannot leave the others as they were."""
    entries, place = [], 0
    between = re.compile(r"(?:[ \t\r]*+(?:#~.*+)?(?:\n|\Z))++|[ \t]*+#.*+\n?(?:[ \t]*+#.*+\n?)*+")
    while place < len(text):
        if found := ENTRY.match(text, place):
            entries.append(found)
        elif not (found := between.match(text, place)):
            raise InputError(
                "not a valid .po file. `msgfmt --check` will say why.", path, text.count("\n", 0, place) + 1
            )
        place = found.end()
    return entries


def _filled(entry: re.Match[str], translations: list[str], newline: str) -> str:
    """With its empty forms filled, and the flag `fuzzy`, which asks for a review."""
    old = _forms(entry) + [""] * len(translations)
    forms = [
        _field_text(f"msgstr[{index}]" if entry["plural"] else "msgstr", old[index] or new, newline)
        for index, new in enumerate(translations)
    ]
    comments = entry["comments"]
    if not re.search(r"^#,.*\bfuzzy\b", comments, re.MULTILINE):
        comments, flagged = re.subn(r"^#,", "#, fuzzy,", comments, count=1, flags=re.MULTILINE)
        if not flagged:  # Flags stand before the previous msgid, and after all other comments.
            comments = re.sub(r"^(?=#\|)|\Z", f"#, fuzzy{newline}", comments, count=1, flags=re.MULTILINE)
    return comments + entry.string[entry.end("comments") : entry.start("forms")] + newline.join(forms)


def _field_text(keyword: str, value: str, newline: str) -> str:
    lines = re.findall(r".*\n|.+", value)
    return f"{keyword} " + newline.join(f'"{polib.escape(line)}"' for line in ([""] * (len(lines) != 1) + lines))


def _header_with(header: str, changes: dict[str, str], newline: str) -> str:
    lines = {line.partition(":")[0]: line for line in header.splitlines()}
    lines |= {name: f"{name}: {value}" for name, value in changes.items()}
    return _field_text("msgstr", "".join(f"{line}\n" for line in lines.values()), newline)


def _field(header: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", header, re.MULTILINE)
    return found[1].strip() if found else ""


def _forms(entry: re.Match[str]) -> list[str]:
    return list(map(_value, FORM.findall(entry["forms"])))


def _value(strings: str) -> str:
    return str(polib.unescape("".join(STRING.findall(strings))))


def _usual_rule(language: str) -> str:
    from babel.messages.plurals import DEFAULT_PLURAL, PLURALS

    forms, formula = PLURALS.get(language.replace("-", "_")) or PLURALS.get(canonical(language), DEFAULT_PLURAL)
    return f"nplurals={forms}; plural={formula};"


def _plurals(rule: str, path: Path) -> Plurals:
    found = PLURAL_FORMS.search(rule)
    assert found is not None
    try:
        return Plurals(int(found[1]), gettext.c2py(found[2].strip()))
    except ValueError as error:
        raise InputError(f"its Plural-Forms cannot be read: {error}.", path) from None


def _can_encode(text: str, encoding: str) -> bool:
    return text.encode(encoding, "ignore").decode(encoding) == text
