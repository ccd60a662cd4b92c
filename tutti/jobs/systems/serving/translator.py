"""A converted member at work: CTranslate2 searches, within Tutti's own handling of text."""

import logging
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import ctranslate2
import numpy as np

from tutti.jobs.arrays import Floats, IdLists, Indices
from tutti.jobs.data.vocabulary import EOS, Tokenizer, Vocabulary
from tutti.jobs.decoding.limits import length_limits
from tutti.jobs.decoding.loops import NEVER_TWICE
from tutti.jobs.decoding.ranking import Candidates, ranked
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.models.settings import Direction
from tutti.jobs.nbest import NBest
from tutti.jobs.shipping.handling import Handling
from tutti.jobs.shipping.placement import by_unit
from tutti.jobs.systems.serving.folder import POSITIONS, TOKENIZER

BATCH_TOKENS = 4096
"""Source tokens times the beam's width."""


class Hypothesis(NamedTuple):
    ids: list[int]
    """In the decoder's order, without EOS."""
    score: float
    logprob: float
    length: int
    truncated: bool


class ConvertedTranslator:
    def __init__(self, folder: Path, direction: Direction, source_length: int, settings: DecodeSettings) -> None:
        self.settings, self._order = settings, -1 if direction == "right-to-left" else 1
        self.source, self.target = Vocabulary.load(folder / TOKENIZER).sides(direction)
        self.languages, self.encode = (self.source.language, self.target.language), self.source.encode
        self.source_length = source_length
        self._ids = {piece: index for index, piece in enumerate(self.target.pieces)}
        on_gpu = ctranslate2.get_cuda_device_count() > 0
        self._threads = 1 if on_gpu else _cores()
        ctranslate2.set_log_level(logging.ERROR)  # It warns whenever a CPU widens 16-bit weights.
        self._model = ctranslate2.Translator(
            str(folder),
            device="cuda" if on_gpu else "cpu",
            compute_type="int8" if settings.fast and not on_gpu else "default",
            inter_threads=self._threads,
            intra_threads=1,
        )

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """As a member's lists, without the column `member0`."""
        return Handling(self, self.settings).nbest(sources, count)

    def search(self, sources: Sequence[str], count: int, whole_beam: Sequence[bool]) -> NBest:
        ids = self.encode(sources)

        def find(sentences: Indices, unlooped: bool) -> Candidates:
            beams = self.hypotheses([ids[row] for row in sentences.tolist()], count, NEVER_TWICE * unlooped)
            rows = list(chain.from_iterable(beams))
            columns = {name: np.array([getattr(row, name) for row in rows], float) for name in Hypothesis._fields[1:]}
            return Candidates(sentences.repeat(list(map(len, beams))), [row.ids for row in rows], columns)

        several = np.array(whole_beam, np.bool_) | (count > 1)
        found = ranked(find, ids, several, self.target.decode if self.settings.avoid_loops else None)
        return found.lists(sources, self.texts)

    def hypotheses(self, sources: IdLists, count: int, never_twice: int = 0) -> list[list[Hypothesis]]:
        """Each source's whole beam, best first. CTranslate2 has one length limit for all, so loops are cut after."""
        lengths, width = np.array(list(map(len, sources)), np.int64), self.settings.width(count)
        limits = length_limits(lengths, self.settings.max_length_ratio).clip(max=POSITIONS - 1)
        results = self._model.translate_batch(
            _named(sources, self.source),
            max_batch_size=max(1, min(BATCH_TOKENS // width, -(-int(lengths.sum() + len(lengths)) // self._threads))),
            batch_type="tokens",
            beam_size=width,
            num_hypotheses=width,
            length_penalty=self.settings.length_penalty,
            no_repeat_ngram_size=never_twice,
            suppress_sequences=[[self.target.pieces[token]] for token in self.target.forbidden],
            max_decoding_length=int(limits.max(initial=0)) + 1,
            return_end_token=True,
            return_scores=True,
        )
        return [
            [self._hypothesis(*each, limit) for each in zip(result.hypotheses, result.scores, strict=True)]
            for result, limit in zip(results, limits.tolist(), strict=True)
        ]

    def texts(self, sentences: IdLists) -> list[str]:
        return self.target.decode([ids[:: self._order] for ids in sentences])

    def score_units(self, sources: Sequence[str], translations: Sequence[Sequence[str]]) -> list[Floats]:
        targets = self.target.encode(["".join(units) for units in translations])
        scored = self.log_probabilities(self.encode(sources), [ids[:: self._order] for ids in targets])
        return [
            by_unit(logprobs[:-1][:: self._order], units, self.target.encode)
            for logprobs, units in zip(scored, translations, strict=True)
        ]

    def log_probabilities(self, sources: IdLists, targets: IdLists) -> list[Floats]:
        """Of each target's tokens and then of its end."""
        given, wanted = _named(sources, self.source), _named(targets, self.target)
        results = self._model.score_batch(given, wanted, max_batch_size=BATCH_TOKENS // 4, batch_type="tokens")
        return [np.array(result.log_probs) for result in results]

    def _hypothesis(self, pieces: list[str], score: float, limit: int) -> Hypothesis:
        ids = [token for token in map(self._ids.__getitem__, pieces) if token != EOS]
        logprob = score * len(pieces) ** self.settings.length_penalty
        return Hypothesis(ids[:limit], score, logprob, min(len(ids), limit) + 1, len(ids) >= limit)


def _named(sentences: IdLists, tokenizer: Tokenizer) -> list[list[str]]:
    return [[tokenizer.pieces[token] for token in ids] for ids in sentences]


def _cores() -> int:
    """As PyTorch counts them."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(wanted)) if wanted.isdecimal() else getattr(os, "process_cpu_count", os.cpu_count)() or 1
