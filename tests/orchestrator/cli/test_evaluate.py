import gzip
import json
import subprocess
import sys

import pytest
import sacrebleu
import typer
from typer.testing import CliRunner

from tests.support.files import REFERENCE_A, WMT, sgm
from tutti.jobs.errors import InputError
from tutti.orchestrator.cli.evaluate import evaluate

REFERENCE = ["一个男人在公园里看书。", "两只狗在雪地里跑。", "她今天买了3.5公斤苹果。"]
TRANSLATIONS = ["一个男人在公园看书。", "", "今天她买了3.5公斤的苹果。"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ref").write_text("\n".join(REFERENCE) + "\n\n")
    (tmp_path / "hyp").write_text("\n".join(TRANSLATIONS) + "\n")
    (tmp_path / "windows.gz").write_bytes(gzip.compress("\r\n".join([*TRANSLATIONS, "", " "]).encode("utf-8-sig")))
    (tmp_path / "short").write_text("一\n")


def run(command, stdin=None):
    app = typer.Typer()
    app.command()(evaluate)
    return CliRunner().invoke(app, command.split(), input=stdin, catch_exceptions=False)


def test_chinese_is_scored_as_sacrebleu_does_however_the_file_was_saved():
    first, second = json.loads(run("hyp windows.gz --reference ref --language zh-CN --json").stdout)
    assert first["bleu"] == second["bleu"] == sacrebleu.corpus_bleu(TRANSLATIONS, [REFERENCE], tokenize="zh").score
    assert "tok:zh" in first["bleu_signature"]
    assert (first["p_value"], second["p_value"]) == (None, 1)


def test_the_table_and_the_sentences():
    table = run("hyp ref -r ref -l zh -m bleu -m TER").stdout.splitlines()
    assert table[0].split() == ["BLEU", "TER"]
    assert table[2].split()[:2] == ["ref", "100.00"]
    lines = run("- -r ref -l zh -m chrf --sentences", stdin="\n".join(REFERENCE)).stdout.splitlines()
    assert lines == ["file\tline\tchrf", "-\t1\t100.00", "-\t2\t100.00", "-\t3\t100.00"]


@pytest.mark.parametrize(
    ("command", "stdin", "warning"),
    [
        ("hyp -r ref -l en", None, "looks Chinese"),
        ("- -r ref -l zh", "一@@ 个\n两@@ 只\n她\n", "subword marks"),
        ("- -r ref -l zh", "a .\nb , c\nd .\n", "hold tokenised"),
        ("- -r ref -l zh", "a\u0308\nb\nc\n", "NFD"),
    ],
)
def test_likely_mistakes_get_a_warning(command, stdin, warning):
    assert warning in run(command, stdin).stderr
    assert not run("hyp -r ref -l zh").stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("short -r ref -l zh", "short:2: .* 1 line, but ref has 4"),
        ("absent -r ref -l zh", "absent: cannot be read"),
        ("hyp -r ref -l cn", "Did you mean 'zh'"),
        ("hyp -r ref -l zh --tokenize 13", "Did you mean '13a'"),
        ("hyp -r ref -l zh -m blue", "Did you mean 'bleu'"),
    ],
)
def test_bad_input_is_refused(command, message):
    with pytest.raises(InputError, match=message):
        run(command)


def test_a_small_set_compiles_nothing_and_loads_nothing_heavy():
    code = (
        "import sys; from pathlib import Path; from tutti.orchestrator.cli.evaluate import evaluate;"
        "evaluate([Path('hyp')], 'zh', [Path('ref')], as_json=True);"
        "assert not {'numba', 'torch', 'ray', 'mlflow'} & set(sys.modules)"
    )
    (row,) = json.loads(subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout)
    assert row["ter"] == sacrebleu.corpus_ter(TRANSLATIONS, [REFERENCE], normalized=True, asian_support=True).score


def test_the_segments_of_wmt_files_are_scored_and_not_their_markup(tmp_path):
    wrong = ["Ein Vogel singt auf dem Dach.", "Fisch & Reis sind da.", "Wir sehen uns am Abend."]
    for name, text in {"h.sgm": sgm("tst", a=wrong), "r.sgm": sgm("ref", a=REFERENCE_A), "all.xml": WMT}.items():
        (tmp_path / name).write_text(text)
    [row] = json.loads(run("h.sgm -r r.sgm -l de -m bleu --json").stdout)
    assert row["bleu"] == sacrebleu.corpus_bleu(wrong, [REFERENCE_A]).score
    rows = json.loads(run("all.xml -r all.xml#A -l de -m bleu --json").stdout)
    assert {row["translations"]: round(row["bleu"]) for row in rows} == {"all.xml#good": 100, "all.xml#poor": 0}


def test_with_the_source_it_counts_what_is_broken(tmp_path):
    (tmp_path / "en").write_text("Open {0}\n<b>1,250</b> files\n")
    (tmp_path / "good").write_text("{0} öffnen\n<b>1.250</b> Dateien\n")
    (tmp_path / "bad").write_text("{0 öffnen\n<b>1,250</b> Dateien\n")
    command = "good bad -r good -l de --source en --source-language en"
    assert run(command).stdout.splitlines()[-2:] == [
        "good: placeholders 0 of 1, tags 0 of 1, numbers 0 of 1",
        "bad: placeholders 1 of 1, tags 0 of 1, numbers 1 of 1",
    ]
    assert json.loads(run(f"{command} --json").stdout)[1]["broken"]["numbers"] == {"broken": 1, "of": 1}
