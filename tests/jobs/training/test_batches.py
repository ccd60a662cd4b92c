import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.untrained import make_member
from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.errors import JobError
from tutti.jobs.training.batches import Batches, Examples, even_bounds


def corpus(sources, targets):
    return Tokens(Sentences.of(sources), Sentences.of(targets), np.ones(len(targets), np.float32))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 7, 500]), min_size=1, max_size=30), st.integers(1, 30))
def test_even_bounds_cover_everything_and_leave_no_run_empty(sizes, count):
    count = min(count, len(sizes))
    bounds = even_bounds(np.array(sizes), count)
    assert (bounds[0], bounds[-1], len(bounds)) == (0, len(sizes), count + 1)
    assert np.diff(bounds).min() > 0


@pytest.mark.parametrize("architecture", ["transformer", "rnnsearch"])
def test_an_epoch_has_each_sentence_once_in_batches_of_one_size_and_any_batch_can_come_first(architecture):
    rng = np.random.default_rng(0)
    targets = [[10 + row] * rng.integers(1, 20) for row in range(300)]
    arguments = Examples(corpus(targets, targets), "left-to-right"), make_member(architecture=architecture)
    batches = Batches(*arguments, tokens=200)
    seen = [batches[index] for index in range(2 * batches.per_epoch)]
    first, second = seen[: batches.per_epoch], seen[batches.per_epoch :]
    for epoch in (first, second):
        assert sorted(target for batch in epoch for target in batch.references) == targets
    assert all(175 < batch.tokens < 225 for batch in seen)
    assert first[0].references != second[0].references
    assert Batches(*arguments, tokens=200)[len(seen) - 3].references == seen[-3].references


@pytest.mark.parametrize(
    ("direction", "sources", "targets"),
    [
        ("left-to-right", [[5, 6], [7]], [[10, 11, 12], []]),
        ("right-to-left", [[5, 6], [7]], [[12, 11, 10], []]),
        ("target-to-source", [[10, 11, 12], []], [[5, 6], [7]]),
    ],
)
def test_directions(direction, sources, targets):
    batch = Examples(corpus([[5, 6], [7]], [[10, 11, 12], []]), direction).batch(np.arange(2))
    assert [batch.sources[row].tolist() for row in range(2)] == sources
    assert batch.references == targets


def test_a_pair_is_left_out_when_either_side_is_too_long():
    pairs = corpus([[5] * 4, [5], [5, 5]], [[6], [6] * 4, [6, 6]])
    assert Examples(pairs, "left-to-right", max_length=3).rows(0, 0).tolist() == [2]
    assert Examples(pairs, None, max_length=3).rows(0, 0).tolist() == [0, 2]
    with pytest.raises(JobError, match="Raise max_length"):
        Examples(pairs, "left-to-right", max_length=1).rows(0, 0)
