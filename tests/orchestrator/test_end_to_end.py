"""The real command on real Ray, MLflow, Optuna and KenLM."""

import ipaddress
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.toy import Toy, guarded_environment, wait_for


@pytest.fixture(scope="module")
def systems(finished):
    return finished.report()["systems"]


@pytest.fixture
def moved(finished, tmp_path):
    """A copy to make changes to. That it works at all shows that a project can move."""
    folder = shutil.copytree(finished.folder, tmp_path / "moved")
    return Toy(folder, guarded_environment(folder / "network.log"))


def to_run(toy, *arguments):
    lines = toy.tutti("plan", *arguments).stdout.splitlines()
    return dict(re.split(r"\s{2,}", line)[1:] for line in lines if line.startswith("run "))


def test_the_table_has_every_system_that_translates(finished, systems):
    table = (finished.folder / "stdout").read_text()
    for name in ("base", "deep", "adapted", "averaged", "risk", "ensemble", "sweep", "consensus", "final"):
        assert name in table
        assert set(systems[name]["sets"]) == {"dev", "test"}
    assert not {"reverse", "ngrams", "words", "fluency"} & {name for name in systems if "sets" in systems[name]}
    assert systems["final"]["sets"]["dev"]["bleu"] >= systems["base"]["sets"]["dev"]["bleu"] > 5


@pytest.mark.parametrize("name", ["base", "twins/seed=2", "final"])
def test_scores_equal_the_sacrebleu_commands(systems, name):
    scores = systems[name]["sets"]["test"]
    command = [sys.executable, "-m", "sacrebleu", *scores["references"], "-i", scores["translations"], "-l", "en-de"]
    printed = subprocess.check_output([*command, "-m", "bleu", "chrf", "ter", "-b", "-w", "4"], text=True)
    expected = [float(number) for number in re.findall(r"\d+\.\d+", printed)]
    assert [scores["bleu"], scores["chrf"], scores["ter"]] == pytest.approx(expected, abs=1e-4)


def test_mlflow_has_each_score(finished, systems):
    assert {status for (status,) in finished.mlflow("select status from runs")} == {"FINISHED"}
    logged = finished.mlflow("select run_uuid, value from latest_metrics where key = 'test/bleu'")
    for name in ("base", "final"):
        assert dict(logged)[systems[name]["mlflow_run_id"]] == pytest.approx(
            systems[name]["sets"]["test"]["bleu"], abs=1e-4
        )


def test_a_run_stays_on_loopback_and_leaves_no_process(finished):
    assert sum(status == psutil.CONN_LISTEN for status, _, _ in finished.sockets) >= 3
    for _, *ends in finished.sockets:
        for end in filter(None, ends):
            address = ipaddress.ip_address(end.ip)
            assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, end
    assert (finished.folder / "network.log").read_text().count("guarding") >= 5
    assert finished.blocked() == []
    wait_for(lambda: not finished.processes(), 20)


@pytest.mark.parametrize("name", ["final", "twins/seed=2"])
def test_translate_gives_what_the_run_gave(finished, systems, name):
    source = (finished.folder / "test.en").read_text()
    expected = Path(systems[name]["sets"]["test"]["translations"]).read_text()
    assert finished.tutti("translate", name, stdin=source).stdout == expected


def test_a_second_run_computes_nothing_and_imports_neither_ray_nor_torch(moved):
    runs = moved.mlflow("select run_uuid from runs")
    moved.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    result = moved.tutti("run")
    assert re.search(r"All \d+ steps are in the store", result.stderr)
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "pydantic" in imported
    assert not imported & {"ray", "torch"}
    assert moved.mlflow("select run_uuid from runs") == runs


def test_one_reranker_setting_reruns_only_the_reranker_and_plan_says_why(finished):
    steps = to_run(finished, "--set", "systems.final.trials=80")
    assert steps.pop("final: tune") == "trials: 60 -> 80"
    assert set(steps) == {f"final: {action} {name}" for action in ("select", "score") for name in ("dev", "test")}
    assert steps["final: select dev"] == "its input changed (final: tune)"


def test_a_file_edited_in_place_is_noticed(moved):
    path = moved.folder / "test.de"
    path.write_text(path.read_text().replace("hund", "wolf"))
    steps = to_run(moved)
    assert steps["data: read test"] == "test.de changed"
    assert not [label for label in steps if label.endswith((": train", ": tune", " dev"))]


def test_damage_is_found_and_a_failing_step_spoils_only_its_dependants(moved, systems):
    before = moved.report()["systems"]
    truncated, deleted = (Path(before[name]["sets"]["test"]["translations"]) for name in ("base", "deep"))
    texts = truncated.read_text(), deleted.read_text()
    truncated.write_text(texts[0][:50])
    shutil.rmtree(deleted.parent)
    assert to_run(moved) == {
        "base: decode test": "translations.txt is damaged",
        "deep: decode test": "not in the store",
    }

    (moved.folder / "mine.py").write_text("def score(sources, candidates):\n    return 1 / 0\n")
    broken = "systems.broken={like: final, features: [{name: mine, function: 'mine.py:score'}]}"
    result = moved.tutti("run", "--set", broken, "--set", "systems.sweep.search.trials=4", status=1)
    assert (truncated.read_text(), deleted.read_text()) == texts
    assert "division by zero" in result.stderr
    assert "skipped broken: tune" in result.stderr
    assert "1 / 0" in Path(re.search(r"log: (\S+)", result.stderr)[1]).read_text()
    assert re.findall(r"sweep/trial=(\d) \(", result.stderr) == ["3"]
    assert "final" in result.stdout
    assert "RUNNING" not in {status for (status,) in moved.mlflow("select status from runs")}
