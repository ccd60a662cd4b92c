import shutil
from itertools import count
from pathlib import Path
from textwrap import indent

import pytest
from pydantic import ValidationError

from tutti.jobs.errors import JobError
from tutti.jobs.plugins import Plugin, copy_files
from tutti.jobs.settings import map_paths
from tutti.jobs.work import Work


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
    moved = map_paths(Plugin(path=tmp_path / "mine.py", function="sqrt"), lambda path: path.rename(tmp_path / "moved"))
    assert Plugin.model_validate_json(moved.model_dump_json()).load()(4) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mine.py", "Write it as file.py:function"),
        ("mine.py:anser", "Did you mean 'answer'"),
        ("absent.py:answer", "Cannot read"),
        ({"function": "mine.py:answer", "files": "mine.bin"}, "There is no file .*mine.bin"),
        ({"function": "mine.py:answer", "file": "mine.py"}, "file\n  Extra"),
        ("broken.py:answer", r"broken.py:2: "),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "mine.py").write_text("def answer(): return 1")
    (tmp_path / "broken.py").write_text("\ndef answer(:")
    with pytest.raises(ValidationError, match=message):
        plugin(tmp_path, text)


@pytest.fixture
def stored(tmp_path):
    """Stores a function of a project that has a few files, and loads it."""
    project, numbers = tmp_path / "project", count()
    for name, text in {"model": "1", "sub/checkpoints/deep": "2", "../beside": "3", "../far/away/big": "4"}.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (project / "helper.py").write_text("VALUE = '5'")

    def stored(body, files=()):
        header = "import os, tempfile, threading\nfrom pathlib import Path\n"
        (project / "own.py").write_text(f"{header}def run():\n{indent(body.replace('TMP', str(tmp_path)), '    ')}")
        files = [name.replace("TMP", str(tmp_path)) for name in files]
        original = plugin(project, {"function": "own.py:run", "files": files})
        (folder := tmp_path / f"step{next(numbers)}").mkdir()
        copy_files(Work(folder), files=original.originals)
        return original.stored_in(folder).load()

    return stored


@pytest.mark.parametrize(
    ("body", "files", "expected"),
    [
        ("return Path('model').read_text()", ["model"], "1"),
        ("return Path(__file__).with_name('model').read_text()", ["mod*"], "1"),
        ("return Path('sub/checkpoints/deep').read_text()", ["sub"], "2"),
        ("return Path('../beside').read_text()", ["../beside"], "3"),
        ("return Path('away/big').read_text()", ["TMP/far/away"], "4"),
        ("return Path('big').read_text()", ["TMP/far/away/big"], "4"),
        ("import helper; return helper.VALUE", ["helper.py"], "5"),
    ],
)
def test_a_stored_function_needs_only_its_copies(stored, tmp_path, body, files, expected):
    function, before = stored(body, files), Path.cwd()
    shutil.rmtree(tmp_path / "project")
    shutil.rmtree(tmp_path / "far")
    assert function() == function() == expected
    assert Path.cwd() == before
    assert not list(tmp_path.rglob("*.pyc"))


def test_two_functions_each_import_their_own_helper(stored, tmp_path):
    first = stored("import helper; return helper.VALUE", ["helper.py"])
    (tmp_path / "project/helper.py").write_text("VALUE = '6'")
    second = stored("import helper; return helper.VALUE", ["helper.py"])
    assert [first(), second(), first()] == ["5", "6", "5"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("open('model')", "reads model, which"),
        ("open('TMP/project/model')", "reads /.*/project/model, which"),
        ("import numpy; numpy.loadtxt('TMP/beside')", "reads /.*/beside"),
        ("try: open('model')\nexcept OSError: pass", "reads model"),
        ("os.listdir('sub')", "reads sub"),
        ("thread = threading.Thread(target=lambda: open('TMP/beside')); thread.start(); thread.join()", "beside"),
        ("import helper", "No module named 'helper'"),
        ("import sys; sys.path.append('TMP/project'); import helper", "reads /.*/helper.py"),
        ("import kenlm; kenlm.Model('model')", "failed: Cannot read model"),
    ],
)
def test_an_undeclared_file_fails_with_the_way_to_declare_it(stored, body, message):
    with pytest.raises(JobError, match=rf"(?s)own\.py .*{message}.*files: \["):
        stored(body)()


def test_the_copies_cannot_be_changed(stored):
    with pytest.raises(JobError, match="writes model among its stored files"):
        stored("open('model', 'a')", ["model"])()


@pytest.mark.parametrize(
    "body",
    [
        "import this, babel; return babel.Locale('sw').english_name",
        "import numpy; return Path(numpy.__file__).read_text() and Path('/proc/self/status').read_text()",
        "with tempfile.TemporaryDirectory() as d: os.system(f'echo 1 > {d}/x'); return Path(d, 'x').read_text()",
        "import numba; return numba.njit(cache=True)(lambda: 1)()",
        "Path('TMP/log').write_text('1'); return Path('TMP/log').read_text()",
    ],
)
def test_the_files_of_python_and_packages_and_those_it_made_are_free(stored, body):
    assert stored(body)()
