"""Estimating a model in bounded memory, and writing it as ARPA.

N-grams are split into partitions by their last word but one. An n-gram shares that word with its suffixes and with all
that share its context, so a partition is counted and smoothed by itself. Only backoffs cross over to other partitions.
"""

import shutil
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count as counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, Indices
from tutti.jobs.files import write_json
from tutti.jobs.ngram import kneser_ney
from tutti.jobs.ngram.kneser_ney import BOS, EOS, SPECIAL, Ngrams
from tutti.jobs.ngram.settings import MODEL
from tutti.jobs.work import SUMMARY, Work

BLOCK = 1 << 18
BACKOFF = np.dtype([("partition", np.int32), ("end", np.int64), ("backoff", np.float32)])


@dataclass(frozen=True)
class Estimate:
    """What the stages have left on disk, and what they must agree on."""

    indexed: Path
    order: int
    prune: bool
    partitions: int

    @property
    def corpus(self) -> NDArray[np.int32]:
        return np.asarray(np.memmap(self.indexed / "corpus", np.int32, "r"))

    @property
    def words(self) -> Any:
        return pa.array((self.indexed / "words").read_bytes().split(b"\n"), pa.large_binary())

    def pruned(self, ngrams: Ngrams, length: int) -> NDArray[np.bool_]:
        return ngrams.singletons & (self.prune and length > 2)


def estimate(
    work: Work, blocks: Callable[[], Iterable[Sequence[str]]], order: int, prune: bool = False, partitions: int = 1
) -> None:
    """Write a model of lines whose tokens stand between spaces."""
    [indexed] = work.map("index", partial(_index, partitions=partitions), [blocks])
    job = Estimate(indexed, order, prune, partitions)
    counted = work.map("count", partial(_count, job=job), range(partitions))
    [discounted] = work.map("discount", partial(_discount, job=job), [counted])
    smoothed = work.map("smooth", partial(_smooth, job=job, discounted=discounted), counted)
    written = work.map("write", partial(_write, job=job, counted=counted, smoothed=smoothed), range(partitions))

    totals = np.load(discounted / "totals.npz")
    with (work.folder / MODEL).open("wb") as file:
        file.write(b"\\data\\\n" + b"".join(b"ngram %d=%d\n" % item for item in enumerate(totals["sizes"], 1)))
        file.write(b"\n\\1-grams:\n" + _unigram_lines(job, totals["unigrams"], smoothed))
        for length in range(2, order + 1):
            file.write(b"\n\\%d-grams:\n" % length)
            for folder in written:
                with (folder / f"{length}.arpa").open("rb") as part:
                    shutil.copyfileobj(part, file)
        file.write(b"\n\\end\\\n")
    if orders := ", ".join(str(index + 1) for index in np.flatnonzero(totals["fallback"])):
        work.note(f"There is too little text to estimate the discounts of order {orders}. They are 0.5, 1 and 1.5.")
    summary = {"order": order, "ngrams": totals["sizes"].tolist(), "discounts": totals["discounts"][:, 1:].tolist()}
    write_json(work.folder / SUMMARY, summary)


def _index(folder: Path, blocks: Callable[[], Iterable[Sequence[str]]], partitions: int) -> None:
    """Write the corpus as word ids, and for each partition the positions at which its n-grams end."""
    ids: dict[bytes, int] = defaultdict(counter(len(SPECIAL)).__next__, dict.fromkeys(SPECIAL, -1))
    ids |= {b"\xfe": BOS, b"\xff": EOS}  # No text holds these bytes, whereas it may hold "<s>", which is left out.
    with (folder / "corpus").open("wb") as file:
        for lines in blocks():
            tokens = (b"\xfe " + b" \xff \xfe ".join(line.encode() for line in lines) + b" \xff").split()
            block = np.fromiter(map(ids.__getitem__, tokens), np.int32, len(tokens))
            block = block[block >= 0]
            before = np.flatnonzero(block != EOS)
            for partition, rows in enumerate(_grouped(block[before] % partitions, partitions)):
                with (folder / f"ends{partition}").open("ab") as ends:
                    ends.write((before[rows] + 1 + file.tell() // 4).data)
            file.write(block.data)
    (folder / "words").write_bytes(b"\n".join([*SPECIAL, *list(ids)[len(SPECIAL) + 2 :]]))


def _count(folder: Path, partition: int, job: Estimate) -> None:
    tables = kneser_ney.count(job.corpus, np.fromfile(job.indexed / f"ends{partition}", np.int64), job.order)
    for length, ngrams in enumerate(tables, 2):
        np.savez(folder / f"{length}.npz", **vars(ngrams))
    np.savez(
        folder / "totals.npz",
        unigrams=np.bincount(tables[0].suffixes, minlength=len(job.words)),
        counts=[kneser_ney.counts_of_counts(ngrams.counts) for ngrams in tables],
        sizes=[np.count_nonzero(~job.pruned(ngrams, length)) for length, ngrams in enumerate(tables, 2)],
    )


def _discount(folder: Path, counted: list[Path], job: Estimate) -> None:
    """All that takes the whole corpus: each order's discounts, and the probabilities of single words."""
    words, counts, sizes = (
        reduce(np.add, (np.load(part / "totals.npz")[name] for part in counted))
        for name in ("unigrams", "counts", "sizes")
    )
    estimated = [kneser_ney.discounts(n) for n in (kneser_ney.counts_of_counts(words), *counts)]
    discounts = np.array([kneser_ney.FALLBACK if found is None else found for found in estimated])
    uniform = np.full(len(words), 1 / (len(words) - 1))  # BOS is never predicted.
    unigrams, _ = kneser_ney.interpolate(words, np.zeros_like(words), discounts[0], uniform)
    unigrams[BOS] = 1
    fallback = [found is None for found in estimated]
    np.savez(
        folder / "totals.npz", discounts=discounts, fallback=fallback, unigrams=unigrams, sizes=[len(words), *sizes]
    )


def _smooth(folder: Path, counted: Path, job: Estimate, discounted: Path) -> None:
    """Write the partition's probabilities, and its contexts' backoffs in the order of the partitions that need them."""
    totals = np.load(discounted / "totals.npz")
    probabilities = totals["unigrams"]
    for length in range(2, job.order + 1):
        ngrams = Ngrams(**np.load(counted / f"{length}.npz"))
        lower, discounts = probabilities[ngrams.suffixes], totals["discounts"][length - 1]
        pruned = job.pruned(ngrams, length)
        probabilities, backoffs = kneser_ney.interpolate(ngrams.counts, ngrams.contexts, discounts, lower, pruned)
        np.save(folder / f"probabilities{length}.npy", probabilities.astype(np.float32))
        ends = kneser_ney.earliest(ngrams.ends, ngrams.contexts) - 1
        partitions = job.corpus[ends - 1] % job.partitions
        records = np.rec.fromarrays([partitions, ends, backoffs], BACKOFF)
        np.save(folder / f"backoffs{length - 1}.npy", records[np.concatenate(_grouped(partitions, job.partitions))])


def _write(folder: Path, partition: int, job: Estimate, counted: list[Path], smoothed: list[Path]) -> None:
    corpus, words = job.corpus, job.words
    for length in range(2, job.order + 1):
        ngrams = Ngrams(**np.load(counted[partition] / f"{length}.npz"))
        probabilities = np.load(smoothed[partition] / f"probabilities{length}.npy")
        backoffs = _backoffs(ngrams.ends, length, partition, smoothed) if length < job.order else None
        kept = np.flatnonzero(~job.pruned(ngrams, length))
        with (folder / f"{length}.arpa").open("wb") as file:
            for rows in np.split(kept, range(BLOCK, len(kept), BLOCK)):
                columns = [words.take(corpus[ngrams.ends[rows] - back]) for back in reversed(range(length))]
                file.write(_arpa_lines(probabilities[rows], columns, None if backoffs is None else backoffs[rows]))


def _backoffs(ends: Indices, length: int, partition: int, smoothed: list[Path]) -> Floats:
    """Those of a partition's n-grams, gathered from the partitions in which they are contexts."""
    backoffs, by_end = np.ones(len(ends)), np.argsort(ends)
    sorted_ends = ends[by_end]
    for folder in smoothed:
        records = np.load(folder / f"backoffs{length}.npy", mmap_mode="r")
        start, stop = (bisect_left(records["partition"], value) for value in (partition, partition + 1))
        backoffs[by_end[np.searchsorted(sorted_ends, records["end"][start:stop])]] = records["backoff"][start:stop]
    return backoffs


def _unigram_lines(job: Estimate, probabilities: Floats, smoothed: list[Path]) -> bytes:
    backoffs = np.ones(len(probabilities))
    for folder in smoothed:
        records = np.load(folder / "backoffs1.npy")
        backoffs[job.corpus[records["end"]]] = records["backoff"]
    return _arpa_lines(probabilities, [job.words], backoffs)


def _arpa_lines(probabilities: Floats, words: list[Any], backoffs: Floats | None) -> bytes:
    """Arrow formats and joins whole columns, several times as fast as Python would line by line."""

    def joined(columns: list[Any], separator: bytes) -> Any:
        return pc.binary_join_element_wise(*columns, pa.scalar(separator, pa.large_binary()))

    def logs(values: Floats) -> Any:
        return pa.array(np.log10(values).astype(np.float32)).cast(pa.large_string()).cast(pa.large_binary())

    columns = [logs(probabilities), joined(words, b" "), *([] if backoffs is None else [logs(backoffs)])]
    return b"\n".join([*joined(columns, b"\t").to_pylist(), b""])


def _grouped(groups: NDArray[np.int32], count: int) -> list[Indices]:
    """The rows of each group, in order."""
    order = np.argsort(groups.astype(np.uint16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(groups, minlength=count))[:-1])
