from hypothesis import given, settings
from hypothesis import strategies as st

from tutti.jobs.models.batching import plan_batches


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 300), max_size=60), st.integers(1, 500), st.integers(1, 4))
def test_batches_hold_each_item_once_and_pass_the_budget_by_less_than_one(sizes, budget, threads):
    batches = plan_batches(sizes, budget, threads)
    assert sorted(index for batch in batches for index in batch) == list(range(len(sizes)))
    for batch in batches:
        assert sum(sizes[index] for index in batch[:-1]) <= budget
        assert (len(batch) - 1) * max(sizes[index] for index in batch) <= 3 * budget


def test_threads_get_equal_shares():
    assert list(map(len, plan_batches([10] * 100, 400, threads=2))) == [25] * 4
