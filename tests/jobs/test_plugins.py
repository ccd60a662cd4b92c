import pytest
from pydantic import ValidationError

from tutti.jobs.plugins import Plugin
from tutti.jobs.settings import map_paths


def plugin(folder, text):
    return Plugin.model_validate(text, context={"folder": folder})


def test_a_function_is_checked_without_running_and_loaded_as_the_file_now_is(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text("raise SystemExit\ndef answer(): return 1")
    spec = plugin(tmp_path, "mine.py:answer")
    for value in (2, 3):
        file.write_text(f"def answer(): return {value}")
        assert spec.load()() == value


def test_it_survives_json_and_a_move(tmp_path):
    (tmp_path / "mine.py").write_text("from math import sqrt")
    moved = map_paths(plugin(tmp_path, "mine.py:sqrt"), lambda path: path.rename(tmp_path / "exported"))
    assert Plugin.model_validate_json(moved.model_dump_json()).load()(4) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mine.py", "Write it as file.py:function"),
        ("mine.py:anser", "Did you mean 'answer'"),
        ("absent.py:answer", "Cannot read"),
        ("broken.py:answer", r"broken.py:2: "),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "mine.py").write_text("def answer(): return 1")
    (tmp_path / "broken.py").write_text("\ndef answer(:")
    with pytest.raises(ValidationError, match=message):
        plugin(tmp_path, text)
