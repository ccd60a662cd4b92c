"""From lines of text to n-best lists, with one member or an ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tutti.jobs.arrays import Floats, IdLists, Indices, offsets_of
from tutti.jobs.decoding.beam import Beam, FusedBeam, Narrowed, Pruned, UnloopedBeam
from tutti.jobs.decoding.ensemble import Ensemble
from tutti.jobs.decoding.limits import length_limits
from tutti.jobs.decoding.ranking import Candidates, ranked
from tutti.jobs.decoding.sampling import Sampler
from tutti.jobs.decoding.scoring import unit_log_probabilities
from tutti.jobs.decoding.search import Hypotheses, Strategy, search
from tutti.jobs.decoding.settings import Combine, DecodeSettings
from tutti.jobs.errors import InputError
from tutti.jobs.models.batching import map_batches
from tutti.jobs.models.member import Member
from tutti.jobs.nbest import NBest
from tutti.jobs.shipping.handling import Handling


class Translator:
    """It takes the members' weights as they are when it is made. After an update, make another."""

    def __init__(
        self,
        members: Sequence[Member],
        settings: DecodeSettings,
        weights: Sequence[float] | None = None,
        combine: Combine = "probabilities",
    ) -> None:
        self.members, self.settings = members, settings
        first = members[0]
        if any((member.target, member.direction) != (first.target, first.direction) for member in members):
            raise InputError("The members of an ensemble must share their target vocabulary and their direction.")
        frozen = [member.frozen(settings.fast, settings.bf16) for member in members]
        self.ensemble = Ensemble(frozen, weights or [1] * len(members), combine)
        usual = first.device.search_tokens(sum(member.cache_width for member in members))
        self.budget = usual if settings.batch_tokens == "auto" else settings.batch_tokens
        self.languages = first.source.language, first.target.language
        self.source_length, self.encode = min(member.source_length for member in members), first.source.encode

    def translate(self, sources: Sequence[str]) -> list[str]:
        """One line for each."""
        return self.nbest(sources, 1).translations()

    def nbest(self, sources: Sequence[str], count: int) -> NBest:
        """Up to `count` distinct texts for each line, or for each part of a line that has several sentences.

        The columns are `score`, by which they are ranked, `logprob`, `length` in tokens with EOS, each member's own log
        probability from `member0` on, and `truncated`, which is 1 where the length limit ended a candidate.
        """
        return Handling(self, self.settings).nbest(sources, count)

    def search(self, sources: Sequence[str], count: int, whole_beam: Sequence[bool]) -> NBest:
        """The same for plain sentences, as they are. A list with `whole_beam` has every candidate that was found."""
        ids = self.encode(sources)
        readings = [
            ids if each.source == self.members[0].source else each.source.encode(sources) for each in self.members
        ]
        found = self._search(readings, count, np.array(whole_beam, np.bool_) | (count > 1))
        return found.lists(sources, self.members[0].target_texts)

    def score_units(self, sources: Sequence[str], translations: Sequence[Sequence[str]]) -> list[Floats]:
        return unit_log_probabilities(self.ensemble.members[0], sources, translations, self.budget, self.settings.bf16)

    def candidates(self, sources: IdLists, count: int) -> list[list[list[int]]]:
        """Up to `count` distinct sequences of ids for each source, best first, as the members read and write them.

        Those that the length limit ended come last.
        """
        owners, tokens, _ = self._search(
            [sources] * len(self.members), count, np.full(len(sources), count > 1), keep_all=True
        )
        return [tokens[start:end][:count] for start, end in pairwise(offsets_of(np.bincount(owners)).tolist())]

    def _search(
        self, readings: Sequence[IdLists], count: int, several: NDArray[np.bool_], keep_all: bool = False
    ) -> Candidates:
        """The `ranked` candidates, given the sentences as each member reads them."""
        lengths = np.array([[len(ids) for ids in each] for each in readings], np.int64).max(axis=0)
        limits, width = length_limits(lengths, self.settings.max_length_ratio), self.settings.width(count)

        def find(sentences: Indices, unlooped: bool) -> Candidates:
            def run(places: list[int]) -> Hypotheses:
                batch = sentences[places]
                sources = [[each[index] for index in batch.tolist()] for each in readings]
                strategy = (
                    UnloopedBeam(self.ensemble, len(batch), width)
                    if unlooped
                    else self._strategy(sources[0], count, int(limits[batch].max()) + 1)
                )
                found = search(self.ensemble, sources, limits[batch], strategy)
                return replace(found, owners=batch[found.owners])

            sizes = ((lengths[sentences] + 1) * width).tolist()
            batches = map_batches(run, sizes, self.budget, self.ensemble.device, self.settings.bf16)
            found = Hypotheses.concatenate(batches, len(self.members))
            return Candidates(found.owners, found.tokens, self._columns(found, limits))

        avoids_loops = self.settings.avoid_loops and self.settings.search == "beam" and not keep_all
        return ranked(find, readings[0], several, self.members[0].target.decode if avoids_loops else None, keep_all)

    def _strategy(self, sources: IdLists, count: int, steps: int) -> Strategy:
        width = self.settings.width(count)
        if self.settings.search == "sample":
            return Sampler(self.ensemble, sources, width, steps, self.settings)
        if not self.ensemble.panels:
            return Beam(self.ensemble, len(sources), width)
        listed = self.members[0].shortlisted(sources) if self.settings.shortlist else None
        beam = FusedBeam(self.ensemble, len(sources), width, listed)
        if not self.settings.fast:
            return beam
        return Pruned(beam, self.settings.length_penalty) if count == 1 else Narrowed(beam)

    def _columns(self, found: Hypotheses, limits: Indices) -> dict[str, Floats]:
        lengths = np.fromiter(map(len, found.tokens), np.float64) + 1
        return {
            "score": found.logprobs / lengths**self.settings.length_penalty,
            "logprob": found.logprobs,
            "length": lengths,
            **{f"member{index}": column for index, column in enumerate(found.members.T)},
            "truncated": (lengths > limits[found.owners]).astype(np.float64),
        }
