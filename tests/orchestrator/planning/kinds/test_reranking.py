import shutil
from pkgutil import resolve_name

import pytest

import tutti
from tests.support.lists import corrupted
from tests.support.untrained import SOURCES, TARGETS, make_member
from tutti.jobs.errors import InputError
from tutti.jobs.files import read_json, write_json
from tutti.jobs.lines import read_lines, write_lines
from tutti.jobs.reranking import search
from tutti.jobs.reranking.formats import moses_lines
from tutti.jobs.reranking.names import named_summary
from tutti.jobs.systems.export import export
from tutti.jobs.work import Work
from tutti.orchestrator.execution.submission import _local_files as local_files
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import record_of
from tutti.orchestrator.reports.candidates import best_candidates

NEURAL = """\
data:
  languages: [en, de]
  train: {source: train.en, target: train.de}
  dev: {source: en, target: de}
systems:
  base: {kind: train}
  twins: {kind: train, grid: {seed: [2, 3]}}
  r2l: {kind: train, direction: right-to-left}
  reverse: {kind: train, direction: target-to-source}
  ensemble: {kind: ensemble, of: twins}
  moses: {kind: external, translations: {dev: de}}
  final: {%s}
"""
FILES = """\
data:
  languages: [en, de]
  dev: {source: dev.ref, target: dev.ref}
  test: {source: test.ref, target: test.ref}
systems:
  marian: {kind: external, nbest: {dev: dev.nbest, test: test.nbest}}
  moses: {kind: external, translations: {dev: dev.txt, test: test.txt}}
  final: {%s}
"""
TWINS = ["twins/seed=2", "twins/seed=3"]
USUAL = "kind: rerank, of: ensemble, features: [r2l, mbr, length]"


@pytest.fixture
def plan(tmp_path):
    write_lines(tmp_path / "en", SOURCES[:4])
    write_lines(tmp_path / "train.en", [f"{line} now" for line in SOURCES[:4]])
    write_lines(tmp_path / "train.de", [f"{line} jetzt" for line in TARGETS])
    write_lines(tmp_path / "de", TARGETS)
    (tmp_path / "own.py").write_text("def vowels(sources, texts):\n    return [text.count('e') for text in texts]\n")
    for seed, name in enumerate(["dev", "test"]):
        lists, [reference] = corrupted(seed=seed)
        write_lines(tmp_path / f"{name}.ref", reference)
        write_lines(tmp_path / f"{name}.txt", [texts[-1] for texts in lists.lists()])
        write_lines(tmp_path / f"{name}.scores", map(str, lists.features.pop("good")))
        write_lines(tmp_path / f"{name}.nbest", moses_lines(lists))

    def plan(text):
        (tmp_path / "experiments.yaml").write_text(text)
        return open_plan(tmp_path / "experiments.yaml", None, None, only=["final"])

    return plan


def build(plan):
    """Runs the steps in this process, with untrained members in place of training."""
    for number, step in enumerate(plan.steps()):
        if (folder := plan.store.folder(step.key)).exists():
            continue
        folder.mkdir(parents=True)
        if step.job.kind == "train":
            make_member(number, direction=step.arguments["settings"].direction).save(folder)
        elif step.job.kind not in ("vocabulary", "tokens"):
            resolve_name(step.job.function)(Work(folder), **step.arguments)
    return plan.planner.find_one("final")


def new_steps(before, after):
    return [step.label for step in after.steps() if step.key not in before.planner.graph.steps]


def test_a_change_of_setting_reruns_only_tuning_and_selection(plan):
    before, after = plan(NEURAL % USUAL), plan(NEURAL % f"{USUAL}, trials: 2000")
    assert new_steps(before, after) == ["final: tune", "final: select dev", "final: score dev"]


def test_more_trials_continue_a_finished_step_and_write_only_their_own_folder(plan, monkeypatch):
    monkeypatch.setattr(search, "RESTART_TRIALS", 10)
    run_trials, restarts = search.run_trials, []
    monkeypatch.setattr(search, "run_trials", lambda *given: restarts.append(1) or run_trials(*given))
    text = FILES % "kind: rerank, of: marian, features: length, folds: 0, trials: %d"
    build(first := plan(text % 20))
    before = {path: path.read_bytes() for path in first.store.root.rglob("*") if path.is_file()}
    build(plan(text % 30))
    assert len(restarts) == 3
    assert before == {path: path.read_bytes() for path in before}
    assert {path.relative_to(first.store.root).parts[0] for path in before} == {"steps"}

    reference = first.store.root.with_name("dev.ref")
    reference.write_text(reference.read_text().replace("w1 ", "w2 "))
    build(plan(text % 30))
    assert len(restarts) == 6


def test_a_new_feature_recomputes_no_other(plan):
    after = plan(NEURAL % USUAL.replace("[", "[reverse, "))
    assert [label for label in new_steps(plan(NEURAL % USUAL), after) if "feature" in label] == [
        "final: feature reverse dev"
    ]


@pytest.mark.parametrize(
    ("settings", "aims_at_corpus"),
    [
        ("of: base", True),
        ("of: base, wordiness: tuning-set", False),
        ("of: base, metric: chrf", False),
        ("of: moses", False),
        ("of: moses, wordiness: corpus", True),
    ],
)
def test_whose_wordiness_the_weights_aim_at(plan, settings, aims_at_corpus):
    [step] = [step for step in plan(NEURAL % f"kind: rerank, {settings}").steps() if step.job.kind == "tune"]
    assert ("corpus" in step.arguments) == aims_at_corpus


def test_members_that_may_learn_both_directions_are_their_own_reverse_features(plan):
    text = (NEURAL % "kind: rerank, of: ensemble, features: [{reverse: ensemble}]").replace(
        "grid:", "epochs: 40, grid:"
    )
    final = plan(text).planner.find_one("final").product
    assert [feature.back for feature in final.translator.features] == [True, True]
    assert final.feature_names["f1"] == "twins/seed=3 reversed"
    for change in (
        ("grid:", "both_directions: false, grid:"),
        ("epochs: 40", "epochs: 20"),
        ("systems:", "  vocabulary: {joint: false}\nsystems:"),
    ):
        with pytest.raises(InputError, match="'ensemble' does not learn target to source"):
            plan(text.replace(*change))


def test_names_stay_out_of_keys(plan):
    assert new_steps(plan(NEURAL % USUAL), plan((NEURAL % USUAL).replace("r2l", "backwards"))) == []


def test_a_tune_set_takes_the_place_of_dev(plan):
    planned = plan((FILES % "kind: mbr, of: marian").replace("test:", "tune:"))
    [step] = [step for step in planned.steps() if step.job.kind == "tune-mbr"]
    assert step.arguments["references"] == planned.planner.data.sets["tune"].references


@pytest.mark.parametrize(
    "settings",
    [
        "kind: mbr, of: ensemble, candidates: 2, samples: 20, utility: chrf",
        "kind: rerank, of: [ensemble, base], candidates: 2, trials: 10, folds: 0, "
        "features: [r2l, reverse, length, {function: 'own.py:vowels'}]",
    ],
)
def test_translating_gives_what_the_steps_gave(plan, settings):
    final = build(plan(NEURAL % settings))
    lists = final.product.translator.load().nbest(SOURCES[:4], 20)
    assert lists.translations() == read_lines(final.sets["dev"][0] / "translations.txt")
    assert lists.sizes.max() > 2


def test_a_functions_files_belong_to_its_key_and_to_the_built_system(plan, tmp_path):
    (tmp_path / "qe.py").write_text(
        "LETTER = open('qe/checkpoints/letter').read()\n"
        "def score(sources, texts):\n    return [text.count(LETTER) for text in texts]\n"
    )
    (model := tmp_path / "qe/checkpoints/letter").parent.mkdir(parents=True)
    model.write_text("e")
    text = NEURAL % "kind: rerank, of: base, candidates: 3, trials: 5, features: [{function: 'qe.py:score', files: qe}]"
    final = build(before := plan(text))
    assert set(local_files(before.file.document.content, tmp_path)) >= {tmp_path / "qe.py", model}
    model.write_text("a")
    assert new_steps(before, plan(text))[:2] == ["copy qe.py", "final: feature score dev"]

    model.unlink()
    (tmp_path / "qe.py").unlink()
    export(final.product.translator, tmp_path / "out")
    expected = final.product.translator.load().nbest(SOURCES[:4], 3)
    shutil.rmtree(before.store.root)
    found = tutti.load(tmp_path / "out").nbest(SOURCES[:4], 3)
    assert found.lists() == expected.lists()
    assert found.features["f0.value"].tolist() == [text.count("e") for text in found.texts]


def test_a_list_with_a_file_of_scores(plan):
    features = "[{scores: {dev: dev.scores, test: test.scores}, name: qe}]"
    final = build(plan(FILES % f"kind: rerank, of: marian, method: regression, features: {features}"))
    product = final.product
    assert read_json(final.sets["test"][1] / "summary.json")["bleu"] > 72
    assert read_json(product.steps[0] / "summary.json")["features"]["f0"]["contribution"] > 5
    assert (product.feature_names, product.translator) == ({"f0": "qe", "decoder": "marian"}, None)


def test_the_best_candidates_of_a_built_reranker_lead_with_its_translations(plan):
    planned = plan(FILES % "kind: rerank, of: marian, method: regression, features: length")
    system = record_of(planned).systems["final"]
    assert best_candidates(planned.store, system, "test") is None
    folder = build(planned).sets["test"][0]
    write_json(folder / "step.json", {"kind": "rerank", "identity": planned.planner.graph.step_of(folder).identity})
    best = [line[0][0] for line in best_candidates(planned.store, system, "test")]
    assert [candidate.text for candidate in best] == read_lines(folder / "translations.txt")
    assert best[0].contributions.keys() == {"marian", "marian.noise", "length"}


def test_a_file_of_scores_needs_the_features_that_it_had_in_tuning(plan, tmp_path):
    for name, label in {"dev": "kiwi_qe", "test": "kiwi_da"}.items():
        write_lines(path := tmp_path / f"{name}.scores", [f"{label}= {line}" for line in read_lines(path)])
    features = "[{scores: {dev: dev.scores, test: test.scores}}]"
    with pytest.raises(InputError, match="tuned with the feature 'kiwi_qe'"):
        build(plan(FILES % f"kind: rerank, of: marian, method: regression, features: {features}"))


def test_weights_are_read_under_the_names_of_the_file(plan, tmp_path):
    final = build(
        plan(NEURAL % "kind: rerank, of: [ensemble, base], candidates: 3, trials: 5, features: [r2l, length]")
    )
    summary = named_summary(read_json(final.product.steps[0] / "summary.json"), final.product.feature_names)
    assert summary["features"].keys() <= {"ensemble", "base", "base (feature)", "r2l", "length", "votes", *TWINS}
    export(final.product.translator, tmp_path / "out")
    [file] = (tmp_path / "out").rglob("weights.json")
    names = read_json(file)["weights"].keys()
    assert names == {column for feature in summary["features"].values() for column in feature["weights"]}
    assert {"r2l.logprob", "length.characters", f"ensemble.{TWINS[1]}", "base (feature).logprob"} <= names
    assert "ensemble.tokens" in [*names, *summary["unused"]]
    assert tutti.load(tmp_path / "out").translate(SOURCES[:4]) == read_lines(final.sets["dev"][0] / "translations.txt")


def test_translations_alone_can_be_candidates(plan):
    final = build(plan(FILES % "kind: mbr, of: [moses, marian]"))
    summary = read_json(final.product.steps[0] / "summary.json")
    assert summary["tuned"] > summary["first"] + 10


def test_a_file_of_another_length_is_refused(plan):
    with pytest.raises(InputError, match=r"de:5: This file has 4 lines, but its set has 40"):
        build(plan(FILES % "kind: external, translations: {dev: de, test: test.txt}"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("kind: rerank, of: base, features: [lenght]", "Did you mean 'length'"),
        ("kind: rerank, of: base, features: [revers]", "Did you mean 'reverse'"),
        ("kind: rerank, of: base, features: [moses]", "'moses', of kind external, cannot score"),
        ("kind: rerank, of: base, features: [{name: qe}]", "Give either 'function"),
        ("kind: rerank, of: base, features: [{functon: x}]", "functon"),
        ("kind: rerank, of: base, features: [{function: 'own.py:vowels', files: [qe.bin]}]", "There is no file"),
        ("kind: rerank, of: base, features: [{scores: {dev: de}, files: [de]}]", "Only a function has 'files'"),
        ("kind: rerank, of: reverse", "'reverse' does not translate into the target"),
        ("kind: mbr, of: moses, samples: 5", "Only a neural model"),
        ("kind: external", "Give either 'translations"),
        ("kind: external, nbest: {val: de}", "There is no set 'val'"),
        ("kind: external, nbest: {}", "none for: dev"),
    ],
)
def test_refusals_name_the_line(plan, settings, message):
    with pytest.raises(InputError, match=rf"experiments.yaml:12: .*{message}"):
        plan(NEURAL % settings)
