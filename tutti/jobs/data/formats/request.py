"""What a reader is asked for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tutti.jobs.lines import iter_lines

Format = Literal["text", "tsv", "csv", "jsonl", "parquet", "xlsx", "tmx", "xliff", "po", "mo", "wmt", "sgm", "archive"]
TABLES = ("tsv", "csv", "jsonl", "parquet", "xlsx")

Role = Literal["source", "target", "output", "text"]
"""A `target` is a person's translation and an `output` a system's. `text` is monolingual."""

Records = Iterator[list[str]]
"""What readers give: for each segment, a cell for each role that was asked for."""

LINE_BREAK = re.compile(r"(?<![ \t\r])[ \t\r]*\n\s*")


@dataclass(frozen=True)
class Request:
    roles: tuple[Role, ...]
    languages: tuple[str, ...]
    """One for each role. It is empty where it is not known."""
    name: str | None = None
    """What follows # in the path: a column, a sheet, a system or a translator."""
    columns: tuple[int | str, ...] = ()
    header: bool = False
    delimiter: str | None = None
    encoding: str = "utf-8"
    labelled: bool = False
    """Whether tables and XLIFF add two cells to each record: its document and its domain."""

    @property
    def must_line_up(self) -> bool:
        """Whether the text must line up with another file's, so that a segment without it gives a blank line."""
        return self.roles in (("source",), ("target",), ("output",))

    @property
    def chosen(self) -> tuple[int | str, ...]:
        """The columns that the user named."""
        if self.name and len(self.roles) == 1:
            return (int(self.name) if re.fullmatch("[1-9][0-9]{0,5}", self.name) else self.name,)
        return self.columns

    def lines(self, path: Path) -> Iterator[str]:
        return iter_lines(path, self.encoding, nuls=False)


def one_line(cell: str) -> str:
    return (LINE_BREAK.sub(" ", cell) if "\n" in cell else cell).strip(" \r")
