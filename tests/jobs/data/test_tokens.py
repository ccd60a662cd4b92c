import numpy as np

from tutti.jobs.data.tokens import Sentences, Tokens
from tutti.jobs.data.vocabulary import TAG


def as_lists(sentences):
    return [sentences[row].tolist() for row in range(len(sentences))]


def test_merged_parts_are_mapped_from_disk_with_ids_of_any_size(tmp_path):
    parts = [[[5, 6], []], [[70_000]]]
    for index, part in enumerate(parts):
        Sentences.of(part).save(tmp_path / str(index))
    assert Sentences.merge([tmp_path / "0", tmp_path / "1"], tmp_path / "all") == 3
    merged = Sentences.load(tmp_path / "all")
    assert isinstance(merged.ids.base, np.memmap)
    assert as_lists(merged.take(np.array([2, 1, 0, 2]))) == [[70_000], [], [5, 6], [70_000]]


def test_weights_repeat_and_thin_sentences_and_every_epoch_is_as_long():
    weights = np.repeat(np.float32([1, 2.5, 0.1]), 100)
    tokens = Tokens(None, Sentences.of([[5]] * 300), weights)
    counts = np.array([np.bincount(tokens.rows(1, epoch), minlength=300) for epoch in range(200)])
    assert set(counts.sum(axis=1)) == {360}
    assert np.abs(counts - weights).max() < 1
    assert np.abs(counts.mean(axis=0) - weights).max() < 0.15


def test_a_reverse_model_is_not_taught_the_tag():
    tokens = Tokens(Sentences.of([[5], [TAG, 6, 7], [TAG, 8]]), Sentences.of([[9]] * 3), np.ones(3)).swapped()
    assert (as_lists(tokens.source), as_lists(tokens.target)) == ([[9]] * 3, [[5], [6, 7], [8]])
