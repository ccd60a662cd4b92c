"""Finding the wanted columns of a table by their labels, and refusing any row that could shift them."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from tutti.jobs.data.formats.request import Records, Request, Role
from tutti.jobs.errors import InputError, suggestion
from tutti.jobs.language import closest, is_code

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

HEAD = 50
"""The rows in which a header and a delimiter are looked for."""

USUAL_NAMES = (("source", "target"), ("src", "tgt"), ("src", "trg"))
ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "source": ("source", "src", "original", "input"),
    "target": ("reference", "ref", "target", "tgt", "trg", "translation"),
    "output": ("hypothesis", "hyp", "mt", "prediction", "output", "translation", "target", "tgt", "trg"),
    "text": ("text",),
}
SEGMENT_NAMES = (("document_id", "doc_id", "docid", "document", "doc"), ("domain", "genre"))
FILLER = re.compile(r"(?<![^\W_])(text|sentence|segment|string)s?(?![^\W_])")
ROLE_WORD = re.compile(rf"(?<![^\W_])({'|'.join(chain(*ROLE_NAMES.values()))})(?![^\W_])")


def chosen_cells(rows: Iterator[Row], path: Path, request: Request) -> Records:
    rows = _without_spacers(rows, request)
    if not (head := list(islice(rows, HEAD))):
        return
    columns, first = find_columns(head, path, request)
    width_line, top = head[max(first - 1, 0)]
    labels = [label.strip().casefold() for label in top] if first else []
    extra = [labels.index(name) if name else None for name in segment_columns(labels)] if request.labelled else []
    width, last = len(top), max(columns)
    for line, cells in chain(head[first:], rows):
        if len(cells) <= last:
            raise InputError(f"this row has no column {last + 1}. Complete it, or check the `format`.", path, line)
        if any(cells[width:]):
            found = f"this row has {len(cells)} columns, and line {width_line} has {width}"
            raise InputError(f"{found}. Does its text hold the separator?", path, line)
        record = [cells[column] for column in columns]
        yield record + [cells[at] if at is not None and at < len(cells) else "" for at in extra] if extra else record


def _without_spacers(rows: Iterator[Row], request: Request) -> Iterator[Row]:
    """A blank row is no line, except in the only column of a file that lines up with another."""
    head = list(islice(rows, HEAD))
    if request.must_line_up and not any(any(cells[1:]) for _, cells in head):
        return ((line, cells or [""]) for line, cells in chain(head, rows))
    return (row for row in chain(head, rows) if any(row[1]))


def find_columns(head: list[Row], path: Path, request: Request) -> tuple[list[int], int]:
    """The positions of the chosen columns, and the index of the first row of text."""
    count = len(request.roles)
    if request.chosen and all(isinstance(column, int) for column in request.chosen):
        columns = [int(column) - 1 for column in request.chosen]
        labels = [cell.strip().casefold() for at, cell in enumerate(head[0][1]) if at in columns]
        return columns, int(request.header or bool(named_columns(labels, request)))
    for index, (line, cells) in enumerate(head):
        labels = [cell.strip().casefold() for cell in cells]
        names = [str(name).casefold() for name in request.chosen or named_columns(labels, request)]
        if names and all(name in labels for name in names):
            if twice := [name for name in names if labels.count(name) > 1]:
                raise InputError(f"two columns are headed '{twice[0]}'. {how_to_choose(request)}", path, line)
            return [labels.index(name) for name in names], index + 1
        if sum(map(bool, labels)) < 2 and any(any(row[1:]) for _, row in head[index + 1 :]):
            continue  # It may be a title, with the header below it.
        if missing := [name for name in names if name not in labels]:
            raise InputError(f"the header has no column '{missing[0]}'. {suggestion(missing[0], labels)}", path, line)
        if any(labels[count:]) or _names_other_languages(labels, request):
            found = ", ".join(repr(cell[:30]) for cell in cells)
            raise InputError(
                f"{how_to_choose(request)}, by header name or by number from 1, among {found}.", path, line
            )
        break
    return list(range(count)), int(request.header)


def how_to_choose(request: Request) -> str:
    return "choose a column as FILE#COLUMN" if request.must_line_up else "choose `columns`"


def usual_columns(labels: Sequence[str], request: Request) -> list[str]:
    """The labels that are just the language codes, or `source` and `target`, or none."""
    codes = [closest(tuple(labels), language) or "" for language in request.languages]
    for names in (codes, *(USUAL_NAMES if len(request.roles) == 2 else [("text",)])):
        if all(name and name in labels for name in names) and len(set(names)) == len(names):
            return list(names)
    return []


def named_columns(labels: Sequence[str], request: Request) -> list[str]:
    """The labels that plainly name the wanted columns, by language or by role, or none. Labels are case-folded."""
    if request.must_line_up and (name := _by_role(labels, request.roles[0])):
        return [name]  # A reference and a system's output are in the same language.
    if names := usual_columns(labels, request):
        return names
    codes = {code: label for label in reversed(labels) if (code := language_named(label, alone=len(labels) == 1))}
    names = [
        codes.get(closest(tuple(codes), language) or "") or _by_role(labels, role)
        for role, language in zip(request.roles, request.languages, strict=True)
    ]
    return names if all(names) and len(set(names)) == len(names) else []


def segment_columns(labels: Sequence[str]) -> list[str | None]:
    """The labels of the document and of the domain."""
    return [next((name for name in names if name in labels), None) for names in SEGMENT_NAMES]


def is_label(cell: str) -> bool:
    """Whether the first cell of a lone column heads it."""
    label = cell.strip().casefold()
    return any(label in names for names in ROLE_NAMES.values()) or bool(language_named(label, alone=True))


@lru_cache(maxsize=1000)
def language_named(label: str, alone: bool = False) -> str | None:
    """The language of a label such as `de`, `text_de`, `German` or `Deutsch (Schweiz)`, by CLDR's names."""
    from language_data.names import name_to_code

    name = ROLE_WORD.sub("", FILLER.sub("", label[:100])).strip(" _-:")
    name = name[1:-1] if name.startswith("(") else name
    # Names match by their beginning, so a sentence must not pass for one.
    words = name.partition("(")[0].split()
    if not words or len(words) > (1 if alone else 2) or not re.fullmatch(r"[^.,!?。，！？]{2,40}", name):
        return None
    code = name if is_code(name) else name_to_code("language", name, "und")
    return str(code) if code and is_code(code) else None


def _by_role(labels: Sequence[str], role: Role) -> str:
    bare = {FILLER.sub("", label).strip(" _-") or label: label for label in reversed(labels)}
    return next((bare[name] for name in ROLE_NAMES[role] if name in bare), "")


def _names_other_languages(labels: list[str], request: Request) -> bool:
    """Whether this row is a header after all, and not one of the wanted languages."""
    if any(closest(tuple(labels), language) for language in request.languages):
        return True
    codes = tuple({code for label in labels if len(label) > 3 and (code := language_named(label))})
    return len(codes) > 1 and any(closest(codes, language) for language in request.languages)
