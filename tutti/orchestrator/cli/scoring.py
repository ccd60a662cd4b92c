"""What the commands that score text share: their options, and the settings and warnings that come of them."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from tutti.jobs.errors import InputError, suggestion

if TYPE_CHECKING:
    from tutti.jobs.metrics.neural.scorer import Segment
    from tutti.jobs.metrics.neural.specs import NeuralModel, NeuralSettings
    from tutti.jobs.metrics.settings import MetricSettings
    from tutti.jobs.settings import Settings


ReferenceOption = Annotated[
    list[Path], typer.Option("--reference", "-r", metavar="REF", help="A reference file. Repeat it for several.")
]
LanguageOption = Annotated[str, typer.Option("--language", "-l", help="The target language, such as de or zh.")]
TokenizeOption = Annotated[str, typer.Option(help="A sacreBLEU tokeniser. By default the one for the language.")]
LowercaseOption = Annotated[bool, typer.Option("--lowercase", help="Ignore case. TER does so by default.")]
NeuralOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=MODEL",
        help="A neural metric: a COMET or sentence-transformers model on the hub or in a folder, or file.py:function. "
        "Add ,fast for 16 bits, or ,no-reference to compare with the source alone. May be repeated.",
    ),
]


def settings_from[S: "Settings"](kind: type[S], known: Collection[str] = (), /, **options: Any) -> S:
    """`known` are the names of the neural metrics."""
    from pydantic import ValidationError

    try:
        return kind.model_validate(
            {name: value for name, value in options.items() if value is not None}, context={"neural": known}
        )
    except ValidationError as error:
        first = error.errors()[0]
        option = f"--{first['loc'][0]}: " if first["loc"] else ""
        raise InputError(option + first["msg"].removeprefix("Value error, ")) from None


def metric_settings(language: str, tokenize: str, lowercase: bool, ter_case: bool = False) -> "MetricSettings":
    """The scoring options of a command, or an `InputError`."""
    from tutti.jobs.metrics.settings import MetricSettings, TokenizerName

    if tokenize not in get_args(TokenizerName):
        raise InputError(f"There is no tokeniser '{tokenize}'. {suggestion(tokenize, get_args(TokenizerName))}")
    options = {"language": language, "tokenize": tokenize, "lowercase": lowercase, "ter_case_sensitive": ter_case}
    return settings_from(MetricSettings, **options)


def neural_settings(options: list[str] | None, source: Path | None) -> "dict[str, NeuralSettings]":
    """What `--neural` names. Nothing is fetched yet, so that a mistake in another option shows at once."""
    from pydantic import ValidationError

    from tutti.jobs.metrics.neural.specs import NeuralSettings, check_name, spelt_out

    found = {}
    for option in options or ():
        if not (parts := re.fullmatch(r"([^=]+)=(.+?)((?:,fast|,no-reference)*)", option)):
            raise InputError(f"Write NAME=MODEL, such as comet=Unbabel/wmt22-comet-da, and not '{option}'.", "--neural")
        name, model, flags = parts.groups()
        if name in found:
            raise InputError(f"The name '{name}' is given twice.", "--neural")
        try:
            values = spelt_out(model) | {"fast": "fast" in flags, "reference": "no-reference" not in flags}
            found[check_name(name)] = NeuralSettings.model_validate(values)
        except ValueError as error:
            message = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            raise InputError(message.removeprefix("Value error, "), "--neural") from None
    if found and source is None:
        raise InputError("A neural metric reads the source too. Give it with --source.", "--neural")
    return found


def with_models(settings: "MetricSettings", neural: "dict[str, NeuralSettings]") -> "MetricSettings":
    from tutti.jobs.metrics.neural.recognition import recognise

    return settings.model_copy(update={"neural": {name: recognise(each) for name, each in neural.items()}})


def warn_of_cuts(name: str, model: "NeuralModel", segments: "Sequence[Segment]", place: object) -> int:
    from tutti.jobs.metrics.neural.metric import NeuralMetric
    from tutti.jobs.metrics.neural.steps import cut_warning

    if cut := NeuralMetric(model).count_cut(segments):
        typer.echo(f"Warning: {place}: {name}: {cut_warning(cut, len(segments))}", err=True)
    return cut


def warn_of_mismatches(
    files: Sequence[Path | str], systems: list[list[str]], references: list[list[str]], settings: "MetricSettings"
) -> None:
    from tutti.jobs.metrics.mismatches import mismatch, reference_warnings

    for note in reference_warnings(references, settings):
        typer.echo(f"Warning: {note}", err=True)
    for file, lines in zip(files, systems, strict=True):
        if warning := next(filter(None, (mismatch(lines, reference) for reference in references)), None):
            typer.echo(f"Warning: {file}: {warning}", err=True)
