import pytest
from pydantic import ValidationError

from tutti.jobs.data.settings import DataSettings

PAIR = {"source": "a.en", "target": "a.de"}


@pytest.fixture
def validate(tmp_path):
    for name in ("a.en", "a.de", "b.de", "a.tmx", "a.tsv"):
        (tmp_path / name).touch()
    base = {"languages": ["en", "de"], "train": PAIR, "dev": PAIR}
    return lambda **changes: DataSettings.model_validate(base | changes, context={"folder": tmp_path})


def test_a_single_test_set_is_called_test_and_a_set_may_share_a_name_with_a_setting(validate):
    assert list(validate(test=PAIR, tune={"holdout": 5}).sets) == ["dev", "tune", "test"]
    sets = validate(test={"source": {"source": "a.en"}, "holdout": {"source": "a.en", "target": "*.de"}}).test
    assert {name: entry.reference_count(["en", "de"]) for name, entry in sets.items()} == {"source": 0, "holdout": 2}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": {"source": "a.en"}}, "needs one target file"),
        ({"train": {"source": "a.en", "target": "*.de"}}, "`target` 2"),
        ({"train": PAIR | {"file": "a.tmx"}}, "not source and file"),
        ({"train": {"file": "a.en"}}, "Add `format`"),
        ({"train": {"file": "a.t*"}}, "mix tmx and tsv"),
        ({"train": {"file": "a.tsv", "columns": [0, 1]}}, "counted from 1"),
        ({"train": {"file": "a.tsv", "columns": [2, 2]}}, "twice"),
        ({"train": {"file": "a.tsv", "columns": [1, "de"]}}, "numbers or names"),
        ({"train": {"file": "a.tmx", "columns": [1, 2]}}, "tsv, csv, jsonl, parquet, xlsx"),
        ({"train": PAIR | {"encoding": "base64"}}, "no encoding"),
        ({"train": {"monolingual": "a.de"}}, "must be parallel"),
        ({"train": [], "dev": {"holdout": 5}}, "needs a `train`"),
        ({"dev": {"source": "a.en"}}, "needs a `target`"),
        ({"test": {"dev": PAIR}}, "Rename"),
        ({"test": {"news": PAIR}, "filter": {"exclude": "new"}}, "Did you mean 'news'"),
        ({"filter": {"min_words": 9, "max_words": 3}}, "is above"),
        ({"corpora": {"mixed": [PAIR, {"monolingual": "a.de"}]}}, "one or the other"),
        ({"corpora": {"more": PAIR | {"translated_by": "base"}}}, "needs `monolingual`"),
    ],
)
def test_settings_that_cannot_work_are_refused(validate, changes, message):
    with pytest.raises(ValidationError, match=message):
        validate(**changes)
