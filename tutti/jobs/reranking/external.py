"""What other toolkits made: translations, n-best lists and files of scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tutti.jobs.data.formats.readers import only
from tutti.jobs.data.formats.selection import Location, selection
from tutti.jobs.data.scored import lined_up_outputs, read_texts
from tutti.jobs.data.segments import NamedText, stored_source
from tutti.jobs.errors import InputError
from tutti.jobs.lines import iter_lines, read_lines
from tutti.jobs.metrics.mismatches import mismatch
from tutti.jobs.nbest import NBest
from tutti.jobs.reranking.columns import Columns, save_columns
from tutti.jobs.reranking.formats import FeatureTable, count_lists, parse_features, parser_for, read_nbest
from tutti.jobs.reranking.reranker import write_output
from tutti.jobs.reranking.settings import FEATURES
from tutti.jobs.reranking.subwords import without_subword_marks
from tutti.jobs.work import Work


def import_external(
    work: Work,
    *,
    file: Location,
    is_nbest: bool,
    text: Path,
    references: tuple[Path, ...],
    count: int,
    language: str = "",
) -> None:
    """Writes what decoding `text` would."""
    source = stored_source(text)
    lists = read_external(file, source, is_nbest, language)
    if references and (warning := mismatch(lists.translations(), read_lines(references[0]))):
        work.note(warning)
    write_output(work.folder, replace(lists, sources=source.lines), count)


def read_external(file: Location, source: NamedText, is_nbest: bool, language: str = "") -> NBest:
    """Candidates for each line of a set."""
    if not is_nbest:
        output = only(read_texts([selection(file)], "output", language))
        _refuse_nbest(output)
        return _as_candidates([output.lined_up(source)])
    lists = read_nbest(selection(file).file)
    _check_count(len(lists), source, selection(file).file)
    return lists


def check_external(file: Location, source: NamedText, is_nbest: bool, language: str = "") -> None:
    """For the driver, whose memory must not grow with the lists."""
    if is_nbest:
        _check_count(count_lists(selection(file).file), source, selection(file).file)
    else:
        read_external(file, source, is_nbest, language)


def _check_count(count: int, source: NamedText, path: Path) -> None:
    if count != len(source.lines):
        raise InputError(
            f"This file translates {count:,} sentences, but {source.name} has {len(source.lines):,}.", path
        )


def import_scores(work: Work, *, file: Path, lists: Path) -> None:
    """Writes `features.parquet`, as computing a feature would."""
    save_columns(work.folder / FEATURES, read_scores(file, NBest.load(lists)))


def read_outputs(paths: Sequence[Path], language: str = "", scored_only: bool = False) -> NBest:
    """Line-aligned translations, as lists with one candidate from each system."""
    outputs = read_texts(paths, "output", language)
    for output in outputs:
        _refuse_nbest(output)
    return _as_candidates(lined_up_outputs(outputs, scored_only))


def _refuse_nbest(output: NamedText) -> None:
    if output.lines and parser_for(output.lines[0]):
        raise InputError("This is an n-best list, but one translation a line is needed here.", output.name, 1)


def _as_candidates(outputs: list[list[str]]) -> NBest:
    return NBest.of(list(zip(*map(without_subword_marks, outputs), strict=True)))


def read_scores(path: Path, lists: NBest) -> Columns:
    """A line of numbers for each candidate, or an n-best list of the same candidates with other features."""
    if any(map(parser_for, iter_lines(path, nuls=False))):
        return _matched(read_nbest(path, any_order=True), lists, path)
    table = FeatureTable(path)
    for number, line in enumerate(iter_lines(path, nuls=False), 1):
        if line.strip():
            table.add(*parse_features(line, path, number), number)
        elif table.count < len(lists.texts):
            raise InputError("This line is blank, but every candidate needs a score.", path, number)
    if table.count != len(lists.texts):
        message = f"This file has {table.count:,} lines, but there are {len(lists.texts):,} candidates to score."
        raise InputError(message, path, min(table.count, len(lists.texts)) + 1)
    return table.columns()


def _matched(scored: NBest, lists: NBest, path: Path) -> Columns:
    """Candidates are known by sentence and text, since rescoring may reorder them."""
    rows = {key: row for row, key in reversed(list(enumerate(zip(scored.owners.tolist(), scored.texts, strict=True))))}
    try:
        found = [rows[key] for key in zip(lists.owners.tolist(), map(str.strip, lists.texts), strict=True)]
    except KeyError as error:
        sentence, text = error.args[0]
        raise InputError(f"Sentence {sentence} has no scores for '{text}'. Score the same lists.", path) from None
    return {name: values[found] for name, values in scored.features.items()}
