"""What the commands that score text share: their options, and the settings and warnings that come of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

if TYPE_CHECKING:
    from tutti.jobs.metrics.settings import MetricSettings
    from tutti.jobs.settings import Settings

S = TypeVar("S", bound="Settings")

ReferenceOption = Annotated[
    list[Path], typer.Option("--reference", "-r", metavar="REF", help="A reference file. Repeat it for several.")
]
LanguageOption = Annotated[str, typer.Option("--language", "-l", help="The target language, such as de or zh.")]
TokenizeOption = Annotated[str, typer.Option(help="A sacreBLEU tokeniser. By default the one for the language.")]
LowercaseOption = Annotated[bool, typer.Option("--lowercase", help="Ignore case. TER does so by default.")]


def settings_from(kind: type[S], **options: Any) -> S:
    from pydantic import ValidationError

    from tutti.jobs.errors import InputError

    try:
        return kind.model_validate({name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]}: " if first["loc"] else ""
        raise InputError(option + first["msg"].removeprefix("Value error, ")) from None


def metric_settings(language: str, tokenize: str, lowercase: bool, ter_case: bool = False) -> "MetricSettings":
    """The scoring options of a command, or an `InputError`."""
    from typing import get_args

    from tutti.jobs.errors import InputError, suggestion
    from tutti.jobs.metrics.settings import MetricSettings, TokenizerName

    if tokenize not in get_args(TokenizerName):
        raise InputError(f"There is no tokeniser '{tokenize}'. {suggestion(tokenize, get_args(TokenizerName))}")
    options = {"language": language, "tokenize": tokenize, "lowercase": lowercase, "ter_case_sensitive": ter_case}
    return settings_from(MetricSettings, **options)


def warn_of_mismatches(
    files: Sequence[Path | str], systems: list[list[str]], references: list[list[str]], settings: "MetricSettings"
) -> None:
    from tutti.jobs.metrics.mismatches import mismatch, reference_warnings

    for note in reference_warnings(references, settings):
        typer.echo(f"Warning: {note}", err=True)
    for file, lines in zip(files, systems, strict=True):
        if warning := next(filter(None, (mismatch(lines, reference) for reference in references)), None):
            typer.echo(f"Warning: {file}: {warning}", err=True)
