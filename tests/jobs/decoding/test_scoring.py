import numpy as np
import pytest
import torch

from tests.support.untrained import forced_logits, make_member
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.scoring import Scorer
from tutti.jobs.models.devices.cpu.device import Cpu
from tutti.jobs.models.native.tree import Tree
from tutti.jobs.nbest import NBest

SHAPES = [{}, {"heads": 4}, {"architecture": "rnnsearch"}, {"encoder_layers": 0}]


def one_by_one(member, sources, lists):
    scores = [
        forced_logits(member, source, tokens).log_softmax(1)[range(len(tokens) + 1), [*tokens, EOS]].sum()
        for source, candidates in zip(sources, lists, strict=True)
        for tokens in candidates
    ]
    return torch.stack(scores)


def random_lists(seed):
    """Few words, so that there are shared prefixes, repeats, empty candidates, and the same one in adjacent lists."""
    rng = np.random.default_rng(seed)
    sources = [rng.integers(261, 300, rng.integers(0, 6)).tolist() for _ in range(5)]
    lists = [[rng.integers(270, 272, rng.integers(0, 5)).tolist() for _ in range(size)] for size in (9, 1, 12)]
    return sources, [*lists, [[271, 270]], [[271, 270]]]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_tree_gives_the_scores_and_gradients_of_separate_candidates(device, shape):
    member = make_member(1, device, **shape)
    sources, lists = random_lists(1)
    shared, separate = member.log_probabilities(sources, lists), one_by_one(member, sources, lists)
    torch.testing.assert_close(shared, separate, atol=2e-3, rtol=1e-4)
    mix = torch.linspace(-1, 1, len(shared), device=device.place)
    ours, theirs = (torch.autograd.grad(scores @ mix, list(member.parameters())) for scores in (shared, separate))
    for mine, other in zip(ours, theirs, strict=True):
        assert (mine - other).norm() <= 2e-3 * other.norm() + 1e-4


@pytest.mark.parametrize("budget", [1, 12, 10_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_scores_do_not_depend_on_the_budget(shape, budget):
    member = make_member(2, **shape)
    scorer, (sources, lists) = Scorer(member), random_lists(budget)
    scorer.budget = budget
    expected = one_by_one(member, sources, lists).detach()
    np.testing.assert_allclose(scorer.score(sources, lists), expected, atol=1e-3)


def test_each_distinct_prefix_is_one_node():
    _, lists = random_lists(3)
    prefixes = {(i, *ids[:end]) for i, each in enumerate(lists) for ids in each for end in range(len(ids) + 1)}
    assert len(Tree(lists, None, Cpu()).tokens) == len(prefixes)


@pytest.mark.parametrize("direction", ["left-to-right", "right-to-left", "target-to-source"])
def test_a_member_scores_text_in_its_own_direction(direction):
    member = make_member(3, direction=direction)
    lists = NBest.of([["ein Hund rennt", "", "ein Hund 狗"], ["eine Katze"], [""]], ["a dog runs", "a cat", ""])
    given = member.vocabulary.source.encode([lists.sources[owner] for owner in lists.owners])
    scored = member.vocabulary.target.encode(lists.texts)
    if direction == "target-to-source":
        given, scored = scored, given
    scored = [[ids[::-1] if direction == "right-to-left" else ids] for ids in scored]
    expected = one_by_one(member, given, scored).detach().numpy()
    columns = Scorer(member)(lists)
    np.testing.assert_allclose(columns["logprob"], expected, atol=1e-3)
    np.testing.assert_allclose(columns["per_token"], expected / [len(ids) + 1 for (ids,) in scored], atol=1e-3)


def test_no_lists_give_empty_columns():
    assert {name: len(values) for name, values in Scorer(make_member())(NBest.of([])).items()} == {
        "logprob": 0,
        "per_token": 0,
    }
