import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import sacrebleu
from typer.testing import CliRunner

from tests.support.lists import corrupted
from tutti.jobs.errors import InputError
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.reranking import standalone
from tutti.jobs.reranking.formats import moses_lines
from tutti.orchestrator.cli import app

TUNE = "tune dev.nbest --reference dev.ref --language en --trials 20 --folds 0"
ARPA = "\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n-3\t<unk>\n0\t<s>\t0\n-1\t</s>\n-1\tw1\t0\n\n"
ARPA += "\\2-grams:\n-1\t<s> w1\n\n\\end\\\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["dev", "test"]):
        lists, [reference] = corrupted(sentences=30, size=6, seed=seed)
        write_lines(Path(f"{name}.nbest"), moses_lines(lists))
        write_lines(Path(f"{name}.ref"), reference)
        write_lines(Path(f"{name}.scores"), map(str, lists.features["good"] ** 2))
    write_lines(Path("short"), ["one line"])
    Path("lm.arpa").write_text(ARPA)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def bleu(result, reference):
    return sacrebleu.corpus_bleu(result.stdout.splitlines(), [read_lines(Path(reference))]).score


def test_rerank_repeats_what_tune_reports():
    more = "--source dev.ref --scores dev.scores"
    summary = json.loads(run(f"{TUNE} {more} --lm lm.arpa --json").stdout)
    assert {"good", "mbr", "numbers", "kenlm1", "scores1"} <= summary["features"].keys()
    assert bleu(run(f"rerank dev.nbest --weights weights.json {more}"), "dev.ref") == pytest.approx(summary["tuned"])


def test_features_spread_over_cores_give_the_same_lists(monkeypatch):
    run(f"{TUNE} --method regression --source dev.ref")
    whole = run(command := "rerank test.nbest -w weights.json --source test.ref --nbest 3").stdout
    monkeypatch.setattr(standalone, "SHARD_CANDIDATES", 40)
    assert run(command).stdout == whole


def test_the_report_and_reranked_lists():
    report = run(f"{TUNE} --method regression --folds 2").stdout
    assert all(word in report for word in ("first candidates", "cross-validated", "oracle", "k-th best", "good"))
    lines = run("rerank test.nbest -w weights.json --nbest 2").stdout.splitlines()
    assert [line.split(" ||| ")[1] for line in lines[::2]] == run(
        "rerank test.nbest -w weights.json"
    ).stdout.splitlines()


def test_tracking():
    subprocess.run([Path(sys.executable).with_name("tutti"), *TUNE.split(), "--track"], check=True)
    with closing(sqlite3.connect(".tutti/mlflow.db")) as database:
        [(logged,)] = database.execute("select value from latest_metrics where key like '%tuned'")
    assert logged == pytest.approx(json.loads(Path("weights.json").read_text())["report"]["tuned"], abs=1e-3)


def test_tokenised_candidates_are_pointed_out():
    write_lines(Path("nbest"), ["0 ||| ein Hun@@ d bellt . ||| F0= -1 ||| -1", "0 ||| ein Hund . ||| F0= -2 ||| -2"])
    write_lines(Path("ref"), ["ein Hund bellt."])
    assert "tokenised punctuation" in run("tune nbest -r ref -l de --trials 1").stderr
    assert run("rerank nbest -w weights.json").stdout == "ein Hund bellt .\n"


def test_mbr_of_outputs_follows_the_majority_and_leaves_text_alone():
    for name, lines in {"a": ["x y z", ""], "b": ["\x1b[1mp q r", ""], "c": ["\x1b[1mp q r", "s"]}.items():
        write_lines(Path(name), lines)
    assert run("mbr a b c -l en --utility ter").stdout == "\x1b[1mp q r\n\n"


def test_mbr_names_the_options_that_repeat_its_choice_on_dev():
    chosen = run("mbr dev.nbest -l en -r dev.ref")
    assert run(f"mbr dev.nbest -l en {chosen.stderr.partition(', use ')[2]}").stdout == chosen.stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tune dev.nbest -r short -l en", "short:2: This file has 1 line"),
        (f"{TUNE} --source short", "short:2: This file has 1 line"),
        (f"{TUNE} --scores short", "short:1: Expected a number"),
        (f"{TUNE} --add lenght", "Did you mean 'length'"),
        (f"{TUNE} --folds 1", "--folds: One fold"),
        (f"{TUNE} --output dev.ref", "dev.ref: This is one of the inputs"),
        (f"{TUNE} --output nowhere/weights.json", "folder that exists"),
        ("mbr dev.ref short -l en", "short:2: This file has 1 line"),
        ("mbr dev.ref dev.nbest -l en", "dev.nbest:1: This is an n-best list"),
        ("mbr dev.nbest -l en --temperature 0", "--temperature"),
        ("rerank dev.nbest -w short", "short:1: These are not weights"),
    ],
)
def test_bad_input(command, message):
    with pytest.raises(InputError, match=message):
        run(command)
    assert not Path("weights.json").exists()


@pytest.mark.parametrize(
    ("options", "edit", "message"),
    [
        ("--scores test.scores", None, "Give it with --source"),
        ("--source test.ref", None, "1 --scores file"),
        (None, ("test.nbest", "good=", "other="), "test.nbest:1: This list has the features other, noise, score"),
        (None, ("lm.arpa", "-3", "-4"), "other language models"),
        (None, ("weights.json", '"noise": ', '"nose": '), r"weights.json:\d+: There is a weight for 'nose'"),
    ],
)
def test_rerank_refuses_other_features(options, edit, message):
    run(f"{TUNE} --trials 1 --source dev.ref --scores dev.scores --lm lm.arpa")
    if edit:
        Path(edit[0]).write_text(Path(edit[0]).read_text().replace(*edit[1:]))
    with pytest.raises(InputError, match=message):
        run(f"rerank test.nbest -w weights.json {options or '--source test.ref --scores test.scores'}")


def test_a_feature_on_every_line_of_dev_is_needed_and_a_sparse_one_is_not():
    lines = [line.replace("good=", "kiwi_qe=") for line in read_lines(Path("dev.nbest"))]
    write_lines(Path("plain.nbest"), lines)
    write_lines(Path("dev.nbest"), [lines[0].replace("noise=", "wt_a= 1 noise="), *lines[1:]])
    write_lines(Path("lacking.nbest"), [re.sub(r"kiwi_qe= \S+", "", line) for line in lines])
    run(f"{TUNE} --method regression")
    assert bleu(run("rerank plain.nbest -w weights.json"), "dev.ref") > 60
    with pytest.raises(InputError, match=r"lacking\.nbest: The weights were tuned with the feature 'kiwi_qe'"):
        run("rerank lacking.nbest -w weights.json")


def test_they_load_neither_ray_nor_torch_and_only_tuning_loads_numba():
    script = (
        "import sys; from tutti.orchestrator.cli import app\n"
        "for command in sys.argv[1:]:\n"
        "    app(command.split(), standalone_mode=False)\n"
        "    print('loaded', *sorted({'ray', 'torch', 'mlflow', 'numba'} & sys.modules.keys()))"
    )
    run(TUNE)
    commands = ["mbr dev.nbest -l en", "rerank dev.nbest -w weights.json", TUNE]
    output = subprocess.run(
        [sys.executable, "-c", script, *commands], capture_output=True, text=True, check=True
    ).stdout
    assert [line for line in output.splitlines() if line.startswith("loaded")] == ["loaded", "loaded", "loaded numba"]
