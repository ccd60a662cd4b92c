import statistics
from pathlib import Path

import pytest
import sacrebleu

from tests.support.sketches import Sketch, pipeline
from tutti.jobs.lines import read_lines
from tutti.jobs.metrics.scoring import Scores, bootstrap
from tutti.orchestrator.reports import findings
from tutti.orchestrator.reports.choice import Choice
from tutti.orchestrator.reports.json_report import as_json
from tutti.orchestrator.reports.reporter import Reporter
from tutti.orchestrator.reports.table import results_table
from tutti.orchestrator.reports.tabular import as_columns


@pytest.fixture(scope="module")
def sketch(tmp_path_factory):
    return pipeline(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def systems(sketch):
    return as_json(sketch.report(), {"sweep/trial=1": "abc"})["systems"]


def test_scores_are_sacrebleus_on_the_files_named(systems):
    scores = systems["final"]["sets"]["test"]
    texts, references = read_lines(Path(scores["translations"])), [read_lines(Path(scores["references"][0]))]
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(texts, references).score)
    assert scores["ter"] == pytest.approx(sacrebleu.corpus_ter(texts, references).score)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(texts, references).score)


@pytest.mark.parametrize(("prefix", "other"), [("", "base"), ("parent_", "averaged")])
def test_gains_are_those_of_a_bootstrap_of_the_two_alone(sketch, systems, prefix, other):
    ours, theirs = (sketch.record.systems[name].sets["test"].score for name in ("risk/alpha=0.3", other))
    expected = bootstrap([Scores.load(sketch.store.folder(key)) for key in (theirs, ours)])[1]
    scores = systems["risk/alpha=0.3"]["sets"]["test"]
    assert scores[f"{prefix}gain"] == pytest.approx(scores["bleu"] - systems[other]["sets"]["test"]["bleu"])
    for name in ("p_value", "ter_p_value", "chrf_p_value"):
        assert scores[prefix + name] == expected[name]


def test_an_ensemble_has_to_beat_its_best_member(systems):
    members = systems["ensemble"]["parents"]
    best = max(members, key=lambda name: systems[name]["sets"]["dev"]["bleu"])
    assert systems["ensemble"]["parent"] == best != members[0]


def test_a_search_stands_for_its_best_trial(systems):
    assert systems["sweep"] == systems["sweep/trial=1"] | {"stands_for": "sweep/trial=1"}
    assert systems["sweep"]["mlflow_run_id"] == "abc"
    assert list(systems["sweep/trial=0"]["sets"]) == ["dev"]
    assert systems["sweep/trial=2"]["state"] == "pruned"


def test_only_translators_have_sets(systems):
    assert "sets" not in systems["reverse"]


def test_scores_on_the_tuning_set_are_marked(systems):
    tuned = {(name, part) for name, one in systems.items() for part, of in one.get("sets", {}).items() if of["tuned"]}
    assert tuned == {(name, "dev") for name in ("final", "sweep", "sweep/trial=0", "sweep/trial=1")}


def test_a_trial_is_marked_on_the_set_that_judged_it(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev", "medical"]).add("base", 0.4)
    sketch.add("sweep/trial=0", 0.3, trial=(0, "complete", 20.0, 1), rate=0.1)
    sketch.record.systems["sweep/trial=0"].trial.dev = "medical"
    outputs = sketch.report().results["sweep/trial=0"].outputs
    assert {name: output.is_tuned for name, output in outputs.items()} == {"dev": False, "medical": True}


def test_compute_counts_each_step_that_a_system_rests_on_once(tmp_path):
    sketch = Sketch(tmp_path, lines=3).add("base", 0.4, seconds=100)
    sketch.add("a", 0.4, "mrt", ["base"], seconds=10).add("b", 0.4, "mrt", ["base"], seconds=20)
    report = sketch.add("both", 0.3, "ensemble", ["a", "b"], seconds=0).report()
    assert report.results["both"].compute.cpu_seconds == 100 + 10 + 20 + 2  # And a second for each of its two sets.


def test_systems_are_ranked_by_dev_and_never_by_test(tmp_path):
    sketch = Sketch(tmp_path).add("lucky", {"dev": 0.5, "test": 0.0}).add("sound", {"dev": 0.2, "test": 0.6})
    report = sketch.report()
    assert list(report.results) == ["sound", "lucky"]
    assert findings.verdict(report)[0] == "Best on dev: sound."
    assert "BLEU, -" in findings.verdict(report)[1]


def test_a_copy_of_the_baseline_is_no_different(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev"], lines=2)
    lines = ["badar kofen", "ligil muton"]
    difference = sketch.add("base", lines).add("copy", lines).report().results["copy"].outputs["dev"].over_baseline
    assert (difference.gain, difference.margin, difference.p_value) == (0, 0, 1)


def test_seeds_are_pooled_for_each_of_the_other_settings(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev"])
    for name in (f"grid/seed={seed}/init={init}" for seed in (1, 2, 3) for init in "ab"):
        sketch.add(name, 0.3)
    described = as_json(sketch.add("lone/seed=1", 0.3).report(), {})
    assert set(described["seeds"]) == {"grid/init=a", "grid/init=b"}
    scores = [described["systems"][f"grid/seed={seed}/init=b"]["sets"]["dev"]["bleu"] for seed in (1, 2, 3)]
    expected = {"mean": statistics.mean(scores), "deviation": statistics.stdev(scores)}
    assert described["seeds"]["grid/init=b"]["sets"]["dev"]["bleu"] == pytest.approx(expected)


def test_a_run_that_partly_failed_reports_what_it_has(tmp_path):
    sketch = Sketch(tmp_path)
    sketch.plan("broken")
    sketch.plan("child", "average", ["broken"], begun=False)
    sketch.plan("slow")
    sketch.plan("queued", begun=False)
    sketch.record.failures[sketch.record.systems["broken"].steps[0]] = "It diverged."
    report = sketch.add("fine", 0.3).report()
    states = {"fine": "finished", "broken": "failed", "child": "skipped", "slow": "unfinished", "queued": "not run"}
    assert {name: result.state for name, result in report.results.items()} == states
    assert report.results["fine"].outputs["test"].over_baseline is None
    assert findings.verdict(report)[0] == "Best on dev so far: fine."
    assert findings.notes(report) == [
        "No result for broken, child, because a step failed. broken: train: It diverged.",
        "Not finished: slow, queued.",
    ]


def test_a_damaged_score_is_left_out_until_it_is_made_again(tmp_path):
    sketch = Sketch(tmp_path).add("base", 0.4).add("other", 0.3)
    (sketch.store.folder(sketch.record.systems["other"].sets["test"].score) / "statistics.npz").write_bytes(b"PK")
    reporter = Reporter(sketch.store)
    other = reporter.report(sketch.record).results["other"]
    assert (other.state, other.score("test")) == ("unfinished", None)
    sketch.store.work(other.system.steps[0]).mkdir()
    sketch.finish("other", 0.3)
    assert reporter.report(sketch.record).results["other"].outputs["test"].over_baseline.gain > 0


def test_the_verdict_leads_with_the_lines_that_training_never_saw(tmp_path):
    sketch = Sketch(tmp_path, lines=10)
    references = sketch.references["test"]
    lines = references[:6] + [f"xx {line}" for line in references[6:]]
    sketch.see_in_training("test", 6)
    report = sketch.add("base", 0.5).add("parrot", {"dev": 0.1, "test": lines}).report()
    expected = sacrebleu.corpus_bleu(lines[6:], [references[6:]]).score
    systems = as_json(report, {})["systems"]
    unseen, base = (systems[name]["sets"]["test"]["unseen"] for name in ("parrot", "base"))
    assert (unseen["bleu"], unseen["gain"]) == pytest.approx((expected, expected - base["bleu"]))
    assert findings.verdict(report)[1].startswith(f"On the 4 unseen lines of test: {expected:.2f} BLEU, +")
    assert "6 of the 10 lines of test are in the training data." in findings.notes(report)


@pytest.mark.parametrize("tuning", ["dev", "tune"])
@pytest.mark.parametrize("shared", [4, 10])
def test_a_test_set_with_lines_of_the_tuning_set_is_marked_and_has_no_p_value(tmp_path, tuning, shared):
    sketch = Sketch(tmp_path, sets=["dev", "tune", "test"], lines=10)
    references = sketch.references[tuning][:shared][::-1] + sketch.references["test"][shared:]
    sketch.add_set("test", references=references, sources=[f" {line}!" for line in references])
    sketch.add("base", 0.5).add("plain", 0.3).add("final", 0.1, "rerank", ["base"])
    sketch.record.systems["final"].tuned_on = tuning
    report = sketch.report()
    plain, final = (as_json(report, {})["systems"][name]["sets"]["test"] for name in ("plain", "final"))
    assert (final["tuned"], final["p_value"], plain["tuned"], plain["p_value"] is None) == (True, None, False, False)
    assert any(note.startswith(f"{shared} of the 10 lines of test are in {tuning}") for note in findings.notes(report))
    if shared == 10:
        assert findings.verdict(report)[1].startswith(f"On test: no fair figure, since every line is also in {tuning}.")
    else:
        assert (final["unseen"]["lines"], final["unseen"]["p_value"] < 0.05) == (6, True)


def test_lines_of_another_domains_dev_set_are_not_unseen(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev", "medical", "test"], lines=10)
    sketch.record.sets["medical"].is_dev = True
    sketch.add_set("test", references=sketch.references["medical"][:3] + sketch.references["test"][3:])
    assert findings.verdict(sketch.add("base", 0.3).report())[1].startswith("On the 7 unseen lines of test")


def test_a_reverse_system_is_scored_against_the_source_and_cannot_win(sketch, systems):
    scores = systems["reverse"]["reverse_sets"]["test"]
    expected = sacrebleu.corpus_bleu(read_lines(Path(scores["translations"])), [sketch.sources["test"]]).score
    assert scores["bleu"] == pytest.approx(expected)
    assert read_lines(Path(scores["references"][0])) == sketch.sources["test"]
    assert scores["bleu"] > systems["final"]["sets"]["test"]["bleu"]
    assert sketch.report().winner.name == "final"


def test_the_report_says_what_made_it(sketch, systems):
    assert findings.origins(sketch.report()) == [
        "Made by Tutti 1.0 (commit abc123) on Some CPU, AVX2.",
        "To repeat the run: tutti run experiments.yaml",
    ]
    assert (systems["base"]["provenance"]["libraries"], systems["base"]["provenance"]["threads"]) == (
        ["torch 2.13"],
        ["2"],
    )


def test_broken_placeholders_and_numbers_are_counted_for_every_system_and_mean(tmp_path):
    sketch = Sketch(tmp_path, sets=["dev"], lines=3)
    whole = ["%s hat 12 Zeilen", "Hallo {name}", "Ende"]
    sketch.add_set("test", sources=["%s has 12 lines", "Hello {name}", "End"], references=whole)
    sketch.add("twins/seed=1", {"dev": 0.1, "test": whole})
    sketch.add("twins/seed=2", {"dev": 0.1, "test": ["%s hat 13 Zeilen", "Hallo {Name}", "Ende"]})
    report = sketch.add("theirs", {"dev": 0.5, "test": ["% hat 12 Zeilen", "Hallo", "Ende"]}, "external").report()
    counts = as_json(report, {})["systems"]["twins/seed=2"]["sets"]["test"]["broken"]
    assert counts == {"placeholders": {"broken": 1, "of": 2}, "numbers": {"broken": 1, "of": 1}}
    table = results_table(report, Choice(rows=["twins,theirs"]))
    shown = {column.title: [cell.text for cell in column.cells] for column in table.groups()["broken in test"]}
    assert shown == {"placeholders": ["0.5/2", "2/2"], "numbers": ["0.5/1", "0/1"]}
    assert as_columns(report, Choice(rows=["theirs"], columns=["broken_numbers"]))["test/broken_numbers"] == [0]
