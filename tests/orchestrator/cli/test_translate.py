import gzip
import re
import subprocess
import sys

import polib
import pytest
from typer.testing import CliRunner

import tutti
from tests.support.untrained import SOURCES, favour, make_member
from tutti.jobs.data.vocabulary import EOS
from tutti.jobs.decoding.specs import Decoder
from tutti.jobs.errors import InputError
from tutti.jobs.systems import system as streaming
from tutti.jobs.systems.export import export
from tutti.orchestrator.cli import app

LINES = [SOURCES[0], "", *SOURCES[1:]]


@pytest.fixture(autouse=True)
def exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, member in (("model", make_member()), ("endless", favour(make_member(), EOS, -6))):
        (tmp_path / "store" / name).mkdir(parents=True)
        member.save(tmp_path / "store" / name)
        export(Decoder(members=(tmp_path / "store" / name,)), tmp_path / name)


def run(command, stdin=b""):
    return CliRunner().invoke(app, command.split(), input=stdin, catch_exceptions=False)


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))]
)
def test_lines_match_however_they_were_saved(save):
    expected = tutti.load("model").translate(LINES)
    assert run("translate model", save("\n".join(LINES))).stdout.split("\n") == [*expected, ""]
    assert run("translate model").stdout == ""


def test_moses_lists_are_numbered_through_the_chunks(monkeypatch):
    lists = tutti.load("model").nbest(LINES, 3)
    monkeypatch.setattr(streaming, "CHUNK_CHARACTERS", 100)
    rows = [line.split(" ||| ") for line in run("translate ./model --nbest 3", "\n".join(LINES)).stdout.splitlines()]
    assert [(int(row[0]), row[1]) for row in rows] == list(zip(lists.owners, lists.texts, strict=True))
    assert [float(row[3]) for row in rows] == pytest.approx(lists.features["score"], abs=1e-4)


def test_the_beam_can_be_changed():
    lines = [f"{a} {b}" for a in SOURCES for b in SOURCES]
    wide = tutti.load("model").nbest(lines, 40).translations()
    assert run("translate model --beam 40", "\n".join(lines)).stdout.splitlines() == wide
    assert run("translate model --beam 1", "\n".join(lines)).stdout.splitlines() != wide


def test_truncation_is_reported_by_line():
    assert "line 2 and 1 more reached the length limit" in run("translate endless", "\nmen\na cat\n").stderr


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("translate ./store", b"", "not an exported system"),
        ("translate model --set a=1", b"", "--set changes an experiments file"),
        ("translate model", b"men\nM\xe4nner\n", ":2: these bytes are not UTF-8"),
        ("translate model --protect (", b"", "not a regular expression"),
        ("translate model -o absent/out", b"", "a folder that exists"),
        ("export model store", b"", "exists already"),
    ],
)
def test_bad_input(command, stdin, message):
    with pytest.raises(InputError, match=message):
        run(command, stdin)


def test_an_export_answers_each_line_as_it_comes_without_ray_or_mlflow():
    script = "import sys; sys.modules.update(ray=None, mlflow=None); from tutti.orchestrator.cli import main; main()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, "-c", script, "translate", "model"], **pipes) as process:
        for line, expected in zip(["men", *LINES], tutti.load("model").translate(["men", *LINES]), strict=True):
            print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == f"{expected}\n"
    assert process.returncode == 0


def test_a_catalogue_is_filled_in_place_and_refused_on_standard_input(tmp_path):
    (path := tmp_path / "de.po").write_text('msgid "a %(name)s dog runs\\n"\nmsgstr ""\n')
    with pytest.raises(InputError, match="this is a gettext catalogue"):
        run("translate model", path.read_bytes())
    assert "Filled 1 untranslated entry" in run("translate model de.po --output de.po").stderr
    (entry,) = polib.pofile(str(path))
    assert entry.fuzzy
    assert [entry.msgstr] == tutti.load("model").translate([entry.msgid])
    assert re.fullmatch(r"[^%]*%\(name\)s[^%]*\n", entry.msgstr)


def test_a_text_file_keeps_its_spaces_and_what_is_to_be_protected(tmp_path):
    (tmp_path / "in.txt").write_text("  a cat Zed %s \r\n")
    run("translate model in.txt -o out.txt --protect Z.d")
    assert re.fullmatch(r"  (?=.*Zed)(?=.*%s)\S.*\S \n", (tmp_path / "out.txt").read_text())
    assert "%s" not in run("translate model in.txt --no-protect").stdout
