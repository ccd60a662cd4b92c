"""The names that a user reads for features and their columns.

Steps know features, pooled systems and members by position, so that renaming a system reruns nothing. `Names` holds
what the experiments file calls each: `f0` is the first feature, `decoder` and `s1` are the first and second system that
propose candidates, and `s1.member0` is a member of the latter.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Names = Mapping[str, str]

DECODER = "decoder"
DECODERS_OWN = re.compile(r"score|logprob|length|per_token|rank|truncated|proposed|member\d+(_per_token)?")
POSITION = re.compile(r"([fs]\d+)\.(.+)")
MEMBER = re.compile(r"^member\d+")


def system_position(index: int) -> str:
    return f"s{index}" if index else DECODER


def feature_position(index: int) -> str:
    return f"f{index}"


def feature_of(column: str) -> str:
    return DECODER if DECODERS_OWN.fullmatch(column) else column.partition(".")[0]


def feature_name(feature: str, names: Names) -> str:
    """A feature that came with another toolkit's list, such as `lm`, is named after its system too."""
    return names.get(feature) or _column_name(feature, names)


def column_names(columns: Iterable[str], names: Names, selected: Mapping[str, Sequence[int]]) -> dict[str, str]:
    """`selected` holds, for each ensemble whose members were chosen on dev, those that take part."""
    names = dict(names) | {
        f"{system}.member{index}": names.get(f"{system}.member{member}", f"member{index}")
        for system, members in selected.items()
        for index, member in enumerate(members)
    }
    named = {column: _column_name(column, names) for column in columns}
    taken = list(named.values())
    return {column: name if taken.count(name) == 1 else f"{name} ({column})" for column, name in named.items()}


def _column_name(column: str, names: Names) -> str:
    found = POSITION.fullmatch(column)
    owner, rest = found.groups() if found else (DECODER, column)
    if owner not in names or column == "votes":
        return column
    if not owner.startswith("f"):  # A decoder's `length` is not the feature `length`.
        rest = "tokens" if rest == "length" else MEMBER.sub(lambda it: names.get(f"{owner}.{it[0]}", it[0]), rest)
    return f"{names[owner]}.{rest}"


def named_summary(summary: dict[str, Any], names: Names) -> dict[str, Any]:
    """A tuning step's summary as a user should read it. Any other step's comes back as it is."""
    if not names or "features" not in summary:
        return summary
    unused = summary.get("unused", [])
    used = [column for feature in summary["features"].values() for column in feature["weights"]]
    columns = column_names([*used, *unused], names, summary.get("selected_members", {}))
    features = {
        feature_name(position, names): feature | {"weights": {columns[key]: w for key, w in feature["weights"].items()}}
        for position, feature in summary["features"].items()
    }
    return summary | {"features": features, "unused": [columns[column] for column in unused]}
