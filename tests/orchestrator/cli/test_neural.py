import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.lists import corrupted
from tests.support.neural_metrics import TinyComet, TinyEmbedding
from tutti.jobs.errors import InputError
from tutti.jobs.lines import write_lines
from tutti.jobs.reranking.formats import moses_lines
from tutti.orchestrator.cli import app

LISTS, [REFERENCES] = corrupted(sentences=12, size=6)
SOURCES = [line.replace("w", "v") for line in REFERENCES]
FIRST = LISTS.translations()
NEURAL = "-l de --source src --neural comet=comet"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neural")
    for name, lines in {"src": SOURCES, "ref": REFERENCES, "hyp": FIRST, "nbest": moses_lines(LISTS)}.items():
        write_lines(folder / name, lines)
    write_lines(folder / "long", ["x" * 99, *FIRST[1:]])
    (folder / "windows").write_bytes("".join(f"{line} \r\n" for line in [*SOURCES, ""]).encode("utf-8-sig"))
    return TinyComet(folder / "comet"), TinyEmbedding(folder / "labse")


@pytest.fixture(autouse=True)
def among_the_models(models, monkeypatch):
    monkeypatch.chdir(models[0].folder.parent)


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_evaluate_gives_a_score_an_interval_a_p_value_and_a_signature(models):
    result = run(f"evaluate hyp hyp long -r ref {NEURAL} --neural LaBSE=labse --json".replace("src", "windows"))
    first, same, long = json.loads(result.stdout)
    for name, tiny in zip(("comet", "LaBSE"), models, strict=True):
        assert first[name] == pytest.approx(np.mean(list(map(tiny.score, SOURCES, FIRST, REFERENCES))), abs=1e-3)
        assert (first[f"{name}_margin"] > 0, same[f"{name}_p_value"], long[f"{name}_cut"]) == (True, 1, 1)
    assert first["comet_signature"].startswith("nrefs:1|model:comet|files:")
    assert "long: comet: 1 of 12 segments are longer" in result.stderr
    assert run(f"evaluate hyp -r ref {NEURAL} -m comet -m bleu").stdout.split()[:2] == ["BLEU", "comet"]


def test_evaluate_without_a_reference(models):
    [row] = json.loads(run("evaluate hyp -l de -s src --neural labse=labse --json").stdout)
    assert row["labse"] == pytest.approx(np.mean(list(map(models[1].score, SOURCES, FIRST))), abs=1e-3)
    assert (row["labse_signature"][:8], "bleu" in row) == ("nrefs:0|", False)


def test_mbr_picks_the_candidate_with_the_best_mean_score(models):
    wanted = [
        max(texts, key=lambda text: sum(models[0].score(source, text, other) for other in texts))
        for source, texts in zip(SOURCES[:3], LISTS.lists(), strict=False)
    ]
    assert run(f"mbr nbest {NEURAL} --weighting uniform").stdout.splitlines()[:3] == wanted
    assert "comet on 12 sentences" in run(f"mbr nbest {NEURAL} --utility comet --approximate -r ref").stderr


def test_tune_for_a_mix_with_neural_features_and_rerank_with_the_same_models():
    options = f"{NEURAL} --neural meaning=labse"
    report = json.loads(
        run(
            f"tune nbest -r ref {options} --metric comet+0.5*bleu --add meaning,comet --trials 20 --folds 0 --json"
        ).stdout
    )
    assert {"meaning", "comet"} <= report["features"].keys()
    Path("out").write_text(run(f"rerank nbest -w weights.json {options}".replace("-l de ", "")).stdout)
    [row] = json.loads(run(f"evaluate out -r ref {NEURAL} --json").stdout)
    assert report["first"] < report["tuned"] == pytest.approx(row["comet"] + 0.5 * row["bleu"])
    with pytest.raises(InputError, match=r"tuned with model:comet\|files:\w+. Give it as --neural comet=MODEL"):
        run("rerank nbest -w weights.json -s src --neural comet=labse --neural meaning=labse")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate hyp -r ref -l de -m comet", "--neural comet=MODEL"),
        ("evaluate hyp -r ref -l de --neural comet=comet", "with --source"),
        ("evaluate hyp -r ref -l de -s src --neural comet", "Write NAME=MODEL"),
        ("evaluate hyp -r ref -l de -s src --neural BLEU=comet", "already means something else"),
        ("evaluate hyp -r ref -l de -s src --neural own=own.py:score", "Cannot read"),
        ("evaluate hyp -r ref -l de -s nbest --neural comet=comet", "but ref has 12"),
        (f"evaluate hyp -r ref {NEURAL},no-reference", "cannot score without a reference"),
        (f"evaluate hyp {NEURAL}", "needs a reference"),
        ("evaluate hyp -l de", "Give a reference"),
        (f"mbr nbest {NEURAL} --utility commet", "Did you mean 'comet'"),
        ("mbr nbest -l de --approximate", "Only a neural utility"),
        (f"tune nbest -r ref {NEURAL}", "Nothing uses 'comet'"),
        (f"tune nbest -r ref {NEURAL} --metric comet+nist", "no metric 'nist'"),
    ],
)
def test_mistakes(command, message):
    with pytest.raises(InputError, match=message):
        run(command)


def test_without_a_model_no_command_starts_torch():
    commands = ["evaluate hyp -r ref -s src", "mbr nbest", "tune nbest -r ref -s src --method regression -o w.json"]
    code = f"""
import sys
from tutti.orchestrator.cli import app
for command in {commands}:
    app([*command.split(), "-l", "de"], standalone_mode=False)
assert not {{"torch", "transformers", "huggingface_hub"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.DEVNULL)
