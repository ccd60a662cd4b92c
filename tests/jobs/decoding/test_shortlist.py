import numpy as np
import pytest

from tests.support.untrained import SOURCES, forced_logits, make_member
from tutti.jobs.data.tokens import Sentences
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.loading import load_member
from tutti.jobs.models.native.shortlist import Shortlist


def random_pairs(size, count):
    """Each token translates as the next one."""
    sources = np.random.default_rng(0).integers(5, size - 1, (count, 4))
    return Sentences.of(sources.tolist()), Sentences.of((sources + 1).tolist())


def test_a_sentence_gets_its_translations_and_little_else():
    shortlist = Shortlist.learn(*random_pairs(2000, 20_000), 2000, 2000)
    sources = [[7, 1500, 900, EOS], [EOS], [33, 33, EOS]]
    tokens, offsets = shortlist.choices(sources, 2000, copy=True)
    for source, own in zip(sources, np.split(tokens, offsets[1:-1]), strict=True):
        assert {*source, *(token + 1 for token in source[:-1])} <= set(own)
        assert len(set(own)) == len(own) < 400


@pytest.mark.parametrize("width", [1, 6])
def test_fast_search_normalises_over_the_shortlist_of_a_saved_member(tmp_path, width):
    member = make_member(1)
    size = member.target.size
    member.shortlist = Shortlist.learn(*random_pairs(size, 100), size, size)
    member.save(tmp_path)
    settings = DecodeSettings(fast=True, shortlist=True, beam=width, avoid_loops=False)
    system = Translator([load_member(tmp_path, Cpu())] * 2, settings)
    sources, expected = member.source.encode(SOURCES), []
    for source, (best,) in zip(sources, system.candidates(sources, 1), strict=True):
        listed = member.shortlist.choices([[*source, EOS]], size, copy=True)[0].tolist()
        logprobs = forced_logits(member, source, best)[:, listed].log_softmax(1)
        expected.append(logprobs[range(len(logprobs)), list(map(listed.index, [*best, EOS]))].sum().item())
    np.testing.assert_allclose(system.nbest(SOURCES, 1).features["logprob"], expected, rtol=2e-3, atol=0.01)
