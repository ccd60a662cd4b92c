"""Users' text stays text: no format may take it for markup, a command or a formula."""

import re

CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
"""Escape sequences start with one of these, and the last ones would turn the rest of a line round."""

LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After `\\`, they would be its arguments.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "σ": r"$\sigma$",
        "†": r"\dag{}",
        "‡": r"\ddag{}",
    }
)


def printable(text: str) -> str:
    """On one line, with control characters spelt out."""
    return CONTROLS.sub(lambda found: " " if found[0] in "\t\n" else found[0].encode("unicode_escape").decode(), text)


def markdown(text: str) -> str:
    # An underscore within a word means nothing, and many names have one.
    return re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", printable(text).translate(LATEX))


def spreadsheet(text: str) -> str:
    """An apostrophe keeps a cell from being run as a formula, or turned into a number or a date."""
    text = printable(text)
    return f"'{text}" if re.match(r"\s*[-=+@＝＋－＠]|[\W\d]*\d[\W\d]*$", text) else text
