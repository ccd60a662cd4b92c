"""`tutti translate` and `tutti export`: a finished system at work, here or on another machine."""

import atexit
import gc
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO, Literal

import typer

from tutti.jobs.errors import InputError
from tutti.orchestrator.api import open_built
from tutti.orchestrator.cli.documents import fill, is_document, refuse_document, writing
from tutti.orchestrator.cli.options import EXPERIMENTS, FileOption, Overrides, RunOption, StoreOption

if TYPE_CHECKING:
    from tutti.jobs.nbest import NBest
    from tutti.jobs.systems.system import System
    from tutti.orchestrator.planning.built import Built

SystemArgument = Annotated[str, typer.Argument(metavar="SYSTEM", help="A system's name, or an exported folder.")]


def translate(
    system: SystemArgument,
    source: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Text, a .po catalogue or XLIFF. By default standard input.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="Write here, not to standard output.")
    ] = None,
    nbest: Annotated[
        int | None, typer.Option(min=1, max=10_000, metavar="N", help="Write N-best lists in Moses' format.")
    ] = None,
    beam: Annotated[int | None, typer.Option(min=1, max=1000, help="Another width than the system's own.")] = None,
    fast: Annotated[bool, typer.Option("--fast", help="Translate faster, and not quite exactly.")] = False,
    protect: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Also carry over what this matches. Repeat it for several."),
    ] = None,
    no_protect: Annotated[
        bool, typer.Option("--no-protect", help="Leave placeholders, tags, links, emoji and numbers to the model.")
    ] = False,
    file: FileOption = EXPERIMENTS,
    overrides: Overrides = None,
    store: StoreOption = None,
    run: RunOption = None,
) -> None:
    """Translate text line for line, or fill the untranslated entries of a .po or XLIFF file."""
    from tutti.jobs.shipping.settings import checked_pattern
    from tutti.jobs.systems.description import read_export
    from tutti.jobs.systems.serving.spec import Converted
    from tutti.jobs.systems.system import System

    if nbest and is_document(source):
        raise InputError("An entry of a .po or XLIFF file holds one translation. Leave --nbest out.")
    if protect and no_protect:
        raise InputError("Give --protect or --no-protect, not both.")
    try:
        patterns = tuple(map(checked_pattern, protect or ()))
    except ValueError as error:
        raise InputError(f"--protect: {error}") from None
    changes: dict[str, object] = {name: value for name, value in {"beam": beam, "fast": fast}.items() if value}
    changes |= {"protect": not no_protect} if protect or no_protect else {}

    def adjusted(one: Any) -> Any:
        return one.searching(**changes, protect_patterns=one.decode.protect_patterns + patterns)

    built = _built(system, file, overrides, store, run)
    spec = built.spec(system) if built else read_export(Path(system))
    if isinstance(spec, Converted):
        spec = adjusted(spec)
    else:
        from tutti.jobs.systems.specs import map_decoders

        spec = map_decoders(spec, adjusted, fast)
    gc.disable()  # Importing torch makes many lasting objects. Sweeping them takes a quarter of the start-up.
    loaded = System(spec.load())
    gc.freeze()
    if "triton" in sys.modules:  # transformers imports it, and at exit it reports frozen objects as leaks.
        atexit.register(gc.unfreeze)
    gc.enable()
    with writing(output) as stream:
        if source and is_document(source):
            fill(loaded, source, stream)
        else:
            _translate_lines(loaded, None if str(source) == "-" else source, stream, nbest)


def _translate_lines(system: "System", source: Path | None, output: BinaryIO, nbest: int | None) -> None:
    from tutti.jobs.lines import iter_blocks

    if nbest:
        from tutti.jobs.reranking.formats import moses_lines
    done = 0
    for block in iter_blocks(source or typer.get_binary_stream("stdin"), trailing="\r"):
        if not done:
            refuse_document(block, str(source or "standard input"))
        for lists in system.stream(block, nbest or 1):
            lines = moses_lines(lists, first_id=done) if nbest else lists.texts
            output.write("".join(f"{line}\n" for line in lines).encode())
            output.flush()
            _warn_of_truncation(lists, done)
            done += len(lists)


def export(
    system: SystemArgument,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    form: Annotated[
        Literal["tutti", "ctranslate2", "transformers"],
        typer.Option("--format", help="For `tutti translate`, or for another tool."),
    ] = "tutti",
    quantize: Annotated[
        Literal["int8", "float16", "bfloat16"] | None, typer.Option(help="Smaller weights, for CTranslate2.")
    ] = None,
    file: FileOption = EXPERIMENTS,
    overrides: Overrides = None,
    store: StoreOption = None,
    run: RunOption = None,
) -> None:
    """Write a self-contained folder, which `tutti translate DIR` runs anywhere."""
    from tutti.jobs.systems.description import read_export
    from tutti.jobs.systems.export import export, export_transformers
    from tutti.jobs.systems.serving.spec import Converted, require_ctranslate2

    if quantize and form != "ctranslate2":
        raise InputError("--quantize needs --format ctranslate2.")
    built = _built(system, file, overrides, store, run)
    record, spec = built.find(system) if built else (None, read_export(Path(system)))
    if isinstance(spec, Converted):
        raise InputError("This is converted for CTranslate2 already. Copy the folder, or export the system.", system)
    if form == "transformers":
        export_transformers(spec, folder)
        typer.echo(f"Exported {system}. {folder / 'README.md'} says how to load it.", err=True)
        return
    if form == "ctranslate2":
        require_ctranslate2()
        from tutti.jobs.systems.serving.card import Origin
        from tutti.jobs.systems.serving.export import export_ctranslate2
        from tutti.orchestrator.cli.origin import origin_of

        origin = origin_of(built.store, record, system) if built and record else Origin(Path(system).resolve().name)
        typer.echo(export_ctranslate2(spec, folder, quantize, origin), err=True)
    else:
        export(spec, folder)
    typer.echo(f"Exported {system}. Run it with: tutti translate {folder.resolve()}", err=True)


def _built(system: str, file: Path, overrides: list[str] | None, store: Path | None, run: str | None) -> "Built | None":
    """Where to look a system up. None for an exported folder."""

    if not _is_folder(system, file.exists() or bool(store or run)):
        return open_built(file, overrides, store, run)
    if overrides:
        raise InputError("--set changes an experiments file, not an exported system. See --beam and --fast.")
    return None


def _is_folder(system: str, has_experiment: bool) -> bool:
    """A bare word is a system of the experiments file if there is one, so that an old export never stands in for it.

    A slash may be a path's, or that of a name such as `twins/seed=2`.
    """
    if system.startswith((".", "/")) or system.endswith("/"):
        return True
    if "/" in system:
        return Path(system).is_dir() or not has_experiment
    return Path(system).is_dir() and not has_experiment


def _warn_of_truncation(lists: "NBest", done: int) -> None:
    """In a pool each system has a column, which is NaN for a candidate that it did not propose."""
    columns = [values for name, values in lists.features.items() if name.rpartition(".")[2] == "truncated"]
    if lines := sorted({int(line) for values in columns for line in (values[lists.offsets[:-1]] > 0).nonzero()[0]}):
        more = f" and {len(lines) - 1:,} more" if len(lines) > 1 else ""
        typer.echo(
            f"Warning: the translation of line {done + lines[0] + 1:,}{more} reached the length limit.", err=True
        )
