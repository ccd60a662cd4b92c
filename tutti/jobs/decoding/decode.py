"""The job that translates a text in shards."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import write_lines
from tutti.jobs.models.devices.choice import resident
from tutti.jobs.nbest import NBEST, TRANSLATIONS, join_outputs
from tutti.jobs.work import SUMMARY, Work

SHARD_WORK = 1 << 20
"""Bytes of source times beam width times members. Bytes stand for tokens, since they need no pass over the text."""
SMALLEST_SHARD = 1 << 13


def decode(work: Work, *, system: Decoder, text: Path, count: int = 1) -> None:
    """From plain UTF-8 to `translations.txt` and, above a count of one, `nbest.parquet`. Memory is one shard's."""
    size = max(SMALLEST_SHARD, SHARD_WORK // (system.decode.width(count) * len(system.members)))
    shards = work.map("decode", partial(_decode_shard, system, text, count), _spans(text, size))
    join_outputs(shards, work.folder, count)
    summaries = [read_json(shard / SUMMARY) for shard in shards]
    summary = {name: sum(each[name] for each in summaries) for name in summaries[0]}
    write_json(work.folder / SUMMARY, summary)
    if summary["truncated"]:
        work.note(
            f"{summary['truncated']:,} of {summary['lines']:,} translations reached the length limit without ending. "
            "If they are not loops, raise decode.max_length_ratio."
        )


def _spans(text: Path, size: int) -> Iterator[tuple[int, int]]:
    """Byte ranges of whole lines. An empty text has one, so that its lists still get their columns."""
    start, total = 0, text.stat().st_size
    with text.open("rb") as file:
        while True:
            file.seek(start + size)
            file.readline()
            end = min(file.tell(), total)
            yield start, end
            if (start := end) == total:
                return


def _decode_shard(system: Decoder, text: Path, count: int, folder: Path, span: tuple[int, int]) -> None:
    with text.open("rb") as file:
        file.seek(span[0])
        block = file.read(span[1] - span[0]).decode()
    lines = block.removesuffix("\n").split("\n") if block else []
    lists = _load(system).nbest(lines, count)
    best = lists.top(1).joined()
    write_lines(folder / TRANSLATIONS, best.texts)
    if count > 1:
        lists.save(folder / NBEST)
    truncated = int((best.features["truncated"] > 0).sum())
    write_json(folder / SUMMARY, {"lines": len(lines), "parts": len(lists), "truncated": truncated})


@resident
def _load(system: Decoder) -> Translator:
    return system.load()
