"""gettext catalogues, as source (.po) or compiled (.mo)."""

import re
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polib

from tutti.jobs.data.formats.request import Records, Request
from tutti.jobs.errors import InputError
from tutti.jobs.language import closest, is_code
from tutti.jobs.lines import iter_bytes, write_lines


def read_po(path: Path, request: Request) -> Records:
    return _translations(_catalogue(path, request, compiled=False), path, request)


def read_mo(path: Path, request: Request) -> Records:
    return _translations(_catalogue(path, request, compiled=True), path, request)


def _translations(catalogue: Any, path: Path, request: Request) -> Records:
    """The finished ones: none that is fuzzy, obsolete or empty."""
    sides = _sides(catalogue.metadata.get("Language", "").partition("@")[0], path, request)
    for entry in catalogue:
        if entry.obsolete or ("fuzzy" in entry.flags and not request.must_line_up):
            continue
        forms = [form for _, form in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
        plural = [(entry.msgid_plural, forms[:2][-1])] if entry.msgid_plural else []
        for pair in chain([(entry.msgid, forms[0])], plural):
            if all(pair) or request.must_line_up:
                yield [pair[side] for side in sides]


def _sides(label: str, path: Path, request: Request) -> list[int]:
    """A catalogue names the language of its translations, which may be the source here."""
    matches = [bool(closest((label,), language)) for language in request.languages]
    if request.roles == ("source",):
        return [int(matches[0])]
    if is_code(label) and not any(matches) and all(request.languages):
        fix = "Name fewer files, or correct the catalogue's Language."
        raise InputError(f"its translations are in {label}, not in {' or '.join(request.languages)}. {fix}", path)
    return [1] if len(matches) == 1 else [1, 0] if matches == [True, False] else [0, 1]


def _catalogue(path: Path, request: Request, compiled: bool) -> Any:
    with TemporaryDirectory() as folder:
        plain = Path(folder, "catalogue")  # Given a string instead, polib would end lines at U+2028 too.
        if compiled:
            plain.write_bytes(b"".join(iter_bytes(path)))
        else:
            write_lines(plain, request.lines(path))
        try:
            return polib.mofile(str(plain)) if compiled else polib.pofile(str(plain), encoding="utf-8")
        except Exception as error:  # A damaged catalogue fails in many ways.
            line = re.search(r"\(line (\d+)\)", str(error))
            message = f"not a valid .{'mo' if compiled else 'po'} file. `msgfmt --check` or `msgunfmt` will say why."
            raise InputError(message, path, int(line[1]) if line else None) from error
