"""The jobs that put an n-gram model in the store."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tutti.jobs.data.corpus import TextShard, shards_of
from tutti.jobs.errors import InputError
from tutti.jobs.files import write_json
from tutti.jobs.lines import iter_bytes
from tutti.jobs.ngram.estimation import estimate
from tutti.jobs.ngram.scoring import NgramModel, prepared
from tutti.jobs.ngram.settings import MODEL, NgramSettings
from tutti.jobs.work import SUMMARY, Work

PARTITION_BYTES = 12 << 20
"""The text whose n-grams are in memory at once."""


def train(work: Work, *, corpora: tuple[Path, ...], settings: NgramSettings) -> None:
    shards = shards_of(*corpora)
    size = sum((folder / "target.txt").stat().st_size for folder in corpora)
    estimate(work, partial(_blocks, shards, settings), settings.order, settings.prune, 1 + size // PARTITION_BYTES)


def _blocks(shards: list[TextShard], settings: NgramSettings) -> Iterator[list[str]]:
    for shard in shards:
        yield prepared(shard.read("target"), settings.tokens, settings.lowercase, shard.languages["target"])


def adopt(work: Work, *, model: Path) -> None:
    """Copy the user's own model, uncompressed, and make sure that KenLM reads it."""
    with (work.folder / MODEL).open("wb") as file:
        file.writelines(iter_bytes(model))
    try:
        order = NgramModel.load(work.folder / MODEL).model.order
    except InputError as error:
        raise InputError(str(error).replace(str(work.folder / MODEL), str(model))) from None
    write_json(work.folder / SUMMARY, {"order": order})
