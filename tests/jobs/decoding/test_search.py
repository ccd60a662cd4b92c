from collections import Counter
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support.untrained import SOURCES, forced_logits, make_member
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.beam import Beam, FusedBeam, Pruned
from tutti.jobs.decoding.ensemble import Extensions
from tutti.jobs.decoding.sampling import Sampler
from tutti.jobs.decoding.search import search
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.models.devices.cpu.device import Cpu

WORDS = [270, 280, 290]


def next_logprobs(member, source, tokens):
    """[len(tokens) + 1, vocabulary] as training computes them, with no cache."""
    with torch.no_grad():
        return forced_logits(member, source, tokens).log_softmax(1).cpu().double()


def plain_scores(members, source, tokens, weights, combine):
    steps = torch.stack([next_logprobs(m, source, tokens)[range(len(tokens) + 1), [*tokens, EOS]] for m in members])
    shares = torch.tensor(weights).double() / sum(weights)
    mean = (shares @ steps.exp()).log() if combine == "probabilities" else shares @ steps
    return [mean.sum().item(), *steps.sum(1).tolist()]


def small_ensemble(members, weights=None, combine="probabilities"):
    ensemble = Translator(members, DecodeSettings(bf16=False), weights, combine).ensemble
    ensemble.allowed[:, [token for token in range(members[0].target.size) if token not in (EOS, *WORDS)]] = False
    return ensemble


def run(ensemble, sources, limit, strategy):
    with torch.inference_mode():
        return search(ensemble, [sources] * len(ensemble.members), np.full(len(sources), limit), strategy())


@pytest.mark.parametrize("combine", ["probabilities", "log-probabilities"])
@pytest.mark.parametrize("beam", [Beam, FusedBeam])
def test_a_wide_beam_equals_exhaustive_search_without_a_cache(device, beam, combine):
    if beam is FusedBeam and not isinstance(device, Cpu):
        pytest.skip("only for a CPU")
    shapes = [{}, {"architecture": "rnnsearch"}, {"heads": 4}]
    members, plain = ([make_member(seed, on, **shape) for seed, shape in enumerate(shapes, 1)] for on in (device, None))
    weights, ids = [3, 1, 2], members[0].source.encode(SOURCES[:2])
    ensemble = small_ensemble(members, weights, combine)
    found = run(ensemble, ids, 3, lambda: beam(ensemble, len(ids), 40))
    everything = [tokens for length in (1, 2, 3) for tokens in product(WORDS, repeat=length)]
    keys = list(zip(found.owners.tolist(), map(tuple, found.tokens), strict=True))
    assert sorted(keys) == sorted(product(range(2), everything))
    expected = [plain_scores(plain, ids[owner], tokens, weights, combine) for owner, tokens in keys]
    np.testing.assert_allclose(np.column_stack([found.logprobs, found.members]), expected, atol=2e-3)


def textbook_beam(member, source, width, allowed, limit):
    beam, ended = [(0.0, ())], []
    for position in range(limit + 1):
        options = []
        for score, tokens in beam:
            logprobs = next_logprobs(member, source, tokens)[-1].tolist()
            choices = [EOS] if position == limit else [t for t in allowed if position or t != EOS]
            options += [(score + logprobs[token], (*tokens, token)) for token in choices]
        best = sorted(options, reverse=True)[: width - len(ended)]
        ended += [tokens[:-1] for _, tokens in best if tokens[-1] == EOS]
        beam = [option for option in best if option[1][-1] != EOS]
    return sorted(ended)


@pytest.mark.parametrize("width", [1, 3, 7])
def test_a_narrow_beam_keeps_what_the_textbook_keeps(device, width):
    member = make_member(4, device)
    ensemble, ids = small_ensemble([member]), member.source.encode(SOURCES)
    expected = [textbook_beam(member, source, width, [EOS, *WORDS], 5) for source in ids]
    for beam in [Beam, FusedBeam] if isinstance(device, Cpu) else [Beam]:
        found = run(ensemble, ids, 5, lambda beam=beam: beam(ensemble, len(ids), width))
        lists = [sorted(tuple(found.tokens[row]) for row in np.flatnonzero(found.owners == i)) for i in range(len(ids))]
        assert lists == expected


@pytest.mark.parametrize("options", [{}, {"temperature": 2.0}, {"top_k": 3}, {"epsilon": 0.05}, {"epsilon": 0.99}])
def test_samples_follow_the_truncated_distribution(device, options):
    member, settings = make_member(5, device), DecodeSettings(search="sample", **options)
    ensemble, source, trials = Translator([member], DecodeSettings(bf16=False)).ensemble, [270], 3000
    seeds = [[index] for index in range(trials)]
    found = run(ensemble, [source] * trials, 1, lambda: Sampler(ensemble, seeds, 1, 2, settings))

    logprobs = next_logprobs(member, source, [])[0]
    logprobs[[EOS, *member.target.forbidden]] = -torch.inf
    expected = (logprobs / settings.temperature).softmax(0).numpy()
    floor = max(min(settings.epsilon, expected.max()), np.sort(expected)[-(settings.top_k or len(expected))])
    expected = np.where(expected >= floor, expected, 0) / expected[expected >= floor].sum()
    shares = np.bincount([tokens[0] for tokens in found.tokens], minlength=len(expected)) / trials
    assert not shares[expected == 0].any()
    np.testing.assert_allclose(shares, expected, atol=0.025)


def test_samples_that_share_rows_stay_independent(device):
    """Each sequence must turn up among `width` samples as often as it would in independent draws."""
    member, source, trials, width = make_member(6, device), [280], 2000, 4
    ensemble, settings = small_ensemble([member]), DecodeSettings(search="sample", temperature=3)
    found = run(
        ensemble, [source] * trials, 2, lambda: Sampler(ensemble, [[i] for i in range(trials)], width, 3, settings)
    )
    assert len(set(zip(found.owners, map(tuple, found.tokens), strict=True))) == len(found.tokens)

    seen = Counter(map(tuple, found.tokens))
    first = (next_logprobs(member, source, [])[0, WORDS] / 3).softmax(0)
    for word, chance in zip(WORDS, first, strict=True):
        second = (next_logprobs(member, source, [word])[1, [EOS, *WORDS]] / 3).softmax(0)
        for rest, share in zip([(), *zip(WORDS)], second, strict=True):
            assert seen[word, *rest] / trials == pytest.approx(1 - (1 - float(chance * share)) ** width, abs=0.04)


def test_pruning_keeps_the_ending_against_which_it_prunes():
    steps = [([-1.0, -6.0, -4.0], [WORDS[0], EOS, WORDS[1]]), ([-13.0, -15.0, -torch.inf], WORDS)]
    extensions = (
        Extensions(torch.tensor([logprobs]), None, torch.tensor([tokens]), None) for logprobs, tokens in steps
    )
    pruned = Pruned(SimpleNamespace(width=3, eos=EOS, room=torch.tensor([3]), extend=lambda *_: next(extensions)), 1.0)
    kept = [pruned.extend(None, None).logprobs[0].isfinite().tolist() for _ in steps]
    assert kept == [[True, True, False], [True, False, False]]
