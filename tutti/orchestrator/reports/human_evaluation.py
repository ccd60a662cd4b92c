"""A blind sheet on which people judge two systems, and its tally.

Nothing on the sheet tells the systems apart, and there is no key to lose: a row's code and the order of its two
translations follow from a hash of its texts, which the tally works out again from the store.
"""

import codecs
import csv
import hashlib
import io
import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tutti.jobs.errors import InputError
from tutti.orchestrator.reports.escaping import printable, spreadsheet
from tutti.orchestrator.reports.findings import judgement
from tutti.orchestrator.reports.pair import Pair, shares

CODE, VERDICT = "item", "better (1 or 2; 0 if equal)"
ANSWERS = {"1": 1, "2": 2, "0": 0, "=": 0, "equal": 0, "same": 0, "tie": 0}


@dataclass(frozen=True)
class Item:
    line: int
    place: int
    """Where the second system's translation stands: 1 or 2."""


def items(pair: Pair) -> dict[str, Item]:
    """The lines whose translations differ, by code. The order of the codes is as good as a shuffle."""
    if seeds := pair.results[0].seeds or pair.results[1].seeds:
        raise InputError(f"People judge two systems, not means over seeds. Name one seed, such as '{seeds[0].name}'.")
    found = {}
    for line in pair.differing():
        texts = sorted([pair.first[line], pair.second[line]])
        digest = hashlib.sha256(json.dumps([pair.sources[line], *texts]).encode()).digest()
        shown = texts[::-1] if digest[-1] % 2 else texts
        # The letter keeps a spreadsheet from taking the code for a number.
        found[f"s{digest[:6].hex()}"] = Item(line, shown.index(pair.second[line]) + 1)
    return dict(sorted(found.items()))


def write_sheet(pair: Pair, path: Path, size: int) -> int:
    """Returns how many rows it has."""
    if not (chosen := list(items(pair).items())[:size]):
        raise InputError(f"Their translations of {pair.set_name} are identical, so there is nothing to judge.")
    if path.exists():
        raise InputError("This file exists, and may hold judgements. Choose another name.", path)
    # Without the byte-order mark, Excel would not read UTF-8.
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        references = pair.references[:1]
        writer.writerow([CODE, "source", *["reference"] * len(references), "translation 1", "translation 2", VERDICT])
        for code, item in chosen:
            sides = (pair.second, pair.first) if item.place == 1 else (pair.first, pair.second)
            writer.writerow(
                [code, *(spreadsheet(lines[item.line]) for lines in (pair.sources, *references, *sides)), ""]
            )
    return len(chosen)


def tally(pairs: Sequence[Pair], sheets: Sequence[Path]) -> list[str]:
    """In lines of text. With several judges, the majority decides each sentence, which then counts once."""
    from scipy.stats import binomtest

    known = {code: item for pair in pairs for code, item in items(pair).items()}
    votes: Counter[str] = Counter()
    blank = set()
    for path in sheets:
        for code, answer in read_sheet(path, known):
            if answer is None:
                blank.add(code)
            else:
                votes[code] += 0 if answer == 0 else 1 if answer == known[code].place else -1
    if not votes:
        raise InputError(f"No row is judged yet. Fill in the column '{VERDICT}'.", sheets[0])
    better, worse = sum(vote > 0 for vote in votes.values()), sum(vote < 0 for vote in votes.values())
    p_value = binomtest(better, better + worse).pvalue if better + worse else 1.0
    first, second = map(printable, pairs[0].names)
    lines = [f"Against {first}, in {len(votes):,} judged sentences, {second} is:"]
    lines += shares(better, len(votes) - better - worse, worse)
    lines.append(f"By the sign test: {better - worse:+,} sentences, {judgement(p_value)}.")
    if left := blank - votes.keys():
        lines.append(f"Not judged: {len(left):,}.")
    return lines


def read_sheet(path: Path, known: Mapping[str, Item]) -> Iterator[tuple[str, int | None]]:
    """Each row's code and answer, however a spreadsheet has saved it, and whatever columns were added."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError("This is a workbook. Save it as CSV.", path)
    # Codes and answers are ASCII, so the sentences may as well have been saved in some other encoding.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    head = next((line for line in text.splitlines() if CODE in line.lower()), "")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=max(",;\t", key=head.count))
    rows = ([unicodedata.normalize("NFKC", cell).strip().lower() for cell in row] for row in reader)
    titles = next((row for row in rows if CODE in row and VERDICT in row), None)
    if titles is None:
        raise InputError(f"A sheet has the columns '{CODE}' and '{VERDICT}'. Write one with --sheet.", path, 1)
    seen = set()
    for row in filter(any, rows):
        cells = dict(zip(titles, row, strict=False))
        code, answer = cells.get(CODE, ""), cells.get(VERDICT, "").removesuffix(".0")
        if code not in known:
            message = (
                f"'{printable(code)}' is no sentence of these two systems. Is the sheet for others, or older ones?"
            )
            raise InputError(message, path, reader.line_num)
        if code in seen:
            raise InputError(f"'{code}' is judged twice. Give each judge a file.", path, reader.line_num)
        if answer and answer not in ANSWERS:
            raise InputError(f"'{printable(answer)}' is no answer. Write 1, 2, or 0 for equal.", path, reader.line_num)
        seen.add(code)
        yield code, ANSWERS.get(answer)
