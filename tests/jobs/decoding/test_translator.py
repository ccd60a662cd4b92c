from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from tests.support.untrained import SOURCES, TARGETS, favour, make_member
from tutti.jobs.data.settings import VocabularySettings
from tutti.jobs.data.vocabulary import EOS, Vocabulary
from tutti.jobs.decoding.settings import DecodeSettings
from tutti.jobs.decoding.translator import Translator
from tutti.jobs.errors import InputError, JobError
from tutti.jobs.models.device import Device
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.devices.cpu.fused_step import FusedCache


def translator(*members, **options):
    return Translator(members, DecodeSettings(**{"bf16": False} | options))


def assert_same(ours, theirs, columns=("score", "logprob", "length")):
    assert ours.lists() == theirs.lists()
    for name in columns:
        np.testing.assert_allclose(ours.features[name], theirs.features[name], atol=1e-3)


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_search_scores_equal_forced_scores(device, search):
    members = [make_member(1, device), make_member(2, device, architecture="rnnsearch")]
    system, ids = translator(*members, search=search, length_penalty=0.7), members[0].source.encode(SOURCES)
    lists, candidates = system.nbest(SOURCES, 8), system.candidates(ids, 8)
    texts = [members[0].target_texts(each) for each in candidates]
    kept = [
        [each[own.index(text)] for text in found]
        for each, own, found in zip(candidates, texts, lists.lists(), strict=True)
    ]
    for index, member in enumerate(members):
        forced = member.log_probabilities(ids, kept).detach().cpu()
        np.testing.assert_allclose(lists.features[f"member{index}"], forced, atol=5e-3)
    lengths = np.array([len(tokens) + 1 for each in kept for tokens in each])
    np.testing.assert_allclose(lists.features["score"], lists.features["logprob"] / lengths**0.7)
    assert lists.ranked(lists.features["score"]).texts == lists.texts


@pytest.mark.parametrize("combine", ["probabilities", "log-probabilities"])
def test_a_member_taken_twice_equals_that_member(device, combine):
    member = make_member(3, device)
    twice = Translator([member, member], DecodeSettings(bf16=False), [1, 3], combine)
    assert_same(twice.nbest(SOURCES, 6), translator(member).nbest(SOURCES, 6))


def test_the_first_candidate_does_not_depend_on_how_many_are_asked_for(device):
    system = translator(make_member(4, device), beam=12)
    assert (
        system.translate(SOURCES) == system.nbest(SOURCES, 5).translations() == system.nbest(SOURCES, 12).translations()
    )


@pytest.mark.parametrize("options", [{}, {"search": "sample"}, {"fast": True}])
def test_lists_do_not_depend_on_batches_or_threads(options):
    member, threads = make_member(5), torch.get_num_threads()
    together = translator(member, **options).nbest(SOURCES, 5)
    assert_same(translator(member, batch_tokens=1, **options).nbest(SOURCES, 5), together)
    assert_same(translator(member, **options).nbest(SOURCES[2:], 5), together.slice(2, len(SOURCES)))
    torch.set_num_threads(3)
    try:
        assert_same(translator(member, **options).nbest(SOURCES, 5), together)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_the_seed_changes_the_samples():
    first, second = (translator(make_member(), search="sample", seed=seed).nbest(SOURCES, 5) for seed in (1, 2))
    assert first.texts != second.texts


@pytest.mark.parametrize("architecture", ["transformer", "rnnsearch"])
def test_short_arithmetic_moves_scores_little(device, architecture):
    member = make_member(6, device, architecture=architecture)
    lists = (translator(member, fast=short, bf16=short, beam=8).nbest(SOURCES, 8) for short in (False, True))
    exact, short = (
        dict(zip(zip(each.owners, each.texts, strict=True), each.features["score"], strict=True)) for each in lists
    )
    errors = [abs(exact[key] - short[key]) for key in exact.keys() & short.keys()]
    assert len(errors) > len(exact) / 2
    assert 0 < np.median(errors) < (0.002 if isinstance(device, Cpu) else 0.15)


def test_blank_lines_give_blank_lines():
    system = translator(make_member())
    lists = system.nbest(["", SOURCES[0], " \t\u3000", SOURCES[1], ""], 3)
    first, second = system.nbest(SOURCES[:2], 3).lists()
    assert lists.lists() == [[""], first, [" \t\u3000"], second, [""]]
    assert system.translate([""]) == [""]
    assert system.nbest([], 3).features.keys() == lists.features.keys()


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_a_model_that_loves_saying_nothing_still_says_something(device, search):
    member = make_member(7, device)
    favour(favour(member, EOS, 3), member.target.blank, 2)
    lists = translator(member, search=search).nbest(SOURCES, 30)
    assert all(text.strip() for text in lists.texts)
    assert all(len(set(texts)) == len(texts) for texts in lists.lists())


def test_forbidden_tokens_never_come():
    member = make_member(8)
    favour(member, member.target.forbidden, 3)
    candidates = translator(member).candidates(member.source.encode(SOURCES), 5)
    assert not {token for each in candidates for tokens in each for token in tokens} & set(member.target.forbidden)


def test_a_candidate_that_never_ends_is_marked():
    member = favour(make_member(9), EOS, -5)
    lists = translator(member, max_length_ratio=1).nbest(SOURCES, 1)
    assert lists.features["truncated"].all()
    assert lists.features["length"].tolist() == [len(ids) + 12 for ids in member.source.encode(SOURCES)]


@pytest.mark.parametrize(("language", "joint"), [("de", " "), ("th", " "), ("zh", "")])
def test_a_long_line_is_translated_in_parts(language, joint):
    member = make_member(10)
    member.target = replace(member.target, language=language)
    parts = ["A dog runs.", "Two men sit on a bench!", "A cat?"]
    system = translator(member, split_above=20)
    assert system.nbest(["men. A cat", " ".join(parts)], 2).sources == ["men. A cat", *parts]
    assert system.translate([" ".join(parts)]) == [joint.join(system.translate(parts))]


def test_what_a_reader_cannot_see_changes_no_translation():
    system = translator(make_member(10))
    typed = ["A\xa0dog\u2009runs", "\ufeffA d\xadog ru\u200bns\u200e", "\u200b", "\u2060 \u200d"]
    assert system.translate(typed) == [*system.translate(["A dog runs"]) * 2, "", ""]


def test_a_member_in_training_is_left_as_it_is():
    member = make_member(11)
    expected = translator(member).translate(SOURCES)
    member.network.train()
    member.set_dropout(0.5)
    assert translator(member).translate(SOURCES) == expected
    assert member.network.training


def test_members_of_two_directions_are_refused():
    with pytest.raises(InputError, match="direction"):
        translator(make_member(), make_member(direction="right-to-left"))


@pytest.mark.parametrize("search", ["beam", "sample"])
def test_weights_that_are_not_numbers_are_reported(device, search):
    member = favour(make_member(device=device), 270, torch.nan)
    with pytest.raises(JobError, match="not finite"):
        translator(member, search=search).translate(SOURCES)


@pytest.mark.parametrize("count", [1, 20])
def test_the_fast_mode_computes_fewer_rows_for_lists_as_full_and_seldom_changes_the_best(monkeypatch, count):
    rows, step = [], FusedCache.advance
    monkeypatch.setattr(FusedCache, "advance", lambda cache, *each: rows.append(len(each[0])) or step(cache, *each))
    lines = [f"{a} {b}" for a in SOURCES for b in SOURCES]
    exact, computed = translator(make_member(12), beam=20).nbest(lines, count), sum(rows)
    rows.clear()
    fast = translator(make_member(12), beam=20, fast=True).nbest(lines, count)
    assert np.mean(np.equal(fast.translations(), exact.translations())) >= 0.8
    assert len(fast.texts) >= 0.95 * len(exact.texts)
    assert sum(rows) < computed


CHANGED_LAYERS = {
    "a bias": lambda block: setattr(block.inner, "bias", nn.Parameter(torch.ones(block.inner.out_features))),
    "another activation": lambda block: setattr(block, "activation", nn.GELU()),
    "another norm": lambda block: setattr(block, "norm", nn.RMSNorm(32)),
    "another epsilon": lambda block: setattr(block.norm, "eps", 10.0),
    "one more layer": lambda block: setattr(block, "output", nn.Sequential(block.output, nn.Tanh())),
}


@pytest.mark.parametrize("change", [{}, {"width": 64}, {"feed_forward": 40}, *CHANGED_LAYERS], ids=str)
def test_the_fused_step_gives_the_plain_networks_lists_or_declines_it(change):
    members = [make_member(3, each, **change if isinstance(change, dict) else {}) for each in (Cpu(), Device())]
    if isinstance(change, str):
        for member in members:
            CHANGED_LAYERS[change](member.network.decoder[1].feed_forward)
    fused, plain = (translator(member, beam=6) for member in members)
    with torch.inference_mode():
        decoding = fused.ensemble.members[0].start([[270]], 1, 1)
    assert isinstance(decoding, FusedCache) == (change in ({}, {"width": 64}))
    found, expected = fused.nbest(SOURCES, 6), plain.nbest(SOURCES, 6)
    assert found.texts == expected.texts
    np.testing.assert_allclose(found.features["logprob"], expected.features["logprob"], atol=2e-3)


def test_members_that_share_only_their_target_vocabulary_each_read_the_source_their_own_way():
    members = []
    for seed, lowercase in enumerate([False, "source"]):
        settings = VocabularySettings(size=300, joint=False, lowercase=lowercase)
        members.append(make_member(seed, vocabulary=Vocabulary.learn(SOURCES * 5, TARGETS * 5, ("en", "de"), settings)))
    lines = ["A DOG runs", "Two Men sit"]
    assert members[0].source.encode(lines) != members[1].source.encode(lines)
    for member in members:
        weights = [1e9 if each is member else 1 for each in members]
        dominated = Translator(members, DecodeSettings(bf16=False), weights, "log-probabilities")
        assert_same(dominated.nbest(lines, 1), translator(member).nbest(lines, 1))
