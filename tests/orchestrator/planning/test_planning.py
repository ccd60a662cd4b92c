"""From the file to steps: what is refused, what a key depends on, and what grids make."""

import random
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.toy import HEAD, Toy
from tutti.jobs.errors import InputError
from tutti.orchestrator.planning.plan import open_plan
from tutti.orchestrator.planning.snapshot import current_record, record_of
from tutti.orchestrator.planning.systems import DECODE
from tutti.orchestrator.store import records

FIRST = HEAD.count("\n") + 1
"""The line of the first system."""
BASE = "base: {kind: train}\nreverse: {kind: train, direction: target-to-source}\n"


@pytest.fixture
def toy(tmp_path):
    return Toy.create(tmp_path, BASE)


def keys(toy, *overrides, only=()):
    return {step.label: step.key for step in open_plan(toy.file, overrides, None, only).steps()}


def systems(toy, text, *overrides):
    toy.set_systems(text)
    return record_of(open_plan(toy.file, overrides, None)).systems


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("a: {kind: train, epohcs: 3}", 0, "systems.a.epohcs: There is no such setting. Did you mean 'epochs'?"),
        ("a: {kind: train, gird: {seed: [1]}}", 0, "Did you mean 'grid'?"),
        ("a: {kind: train, epochs:3}", 0, "Put a space after the colon"),
        ("a:\n  kind: train\n  decode:\n    baem: 3", 3, "Did you mean 'beam'?"),
        ("a:\n  kind: train\n  grid:\n    sead: [1, 2]", 3, "Did you mean 'seed'?"),
        ("a:\n  kind: train\n  seed: 1\n  seed: 2", 3, f"'seed' is given twice, first on line {FIRST + 2}"),
        ("a: {kind: train}\na: {kind: train}", 1, "'a' is given twice"),
        ("a: {kind: trian}", 0, "Did you mean 'train'?"),
        ("a: {seed: 1}", 0, "needs `kind` or `like`"),
        ("a: {kind: train, epochs: many}", 0, "should be a valid number or be 'auto', not 'many'"),
        ("a: {kind: train, seed: true}", 0, "should be a number, not true or false"),
        ("a: {kind: train, dropout: .nan}", 0, "systems.a.dropout"),
        ("a: train", 0, "should be settings"),
        ("a: {kind: train, width: 130, heads: 4}", 0, "4 heads do not divide a width of 130. Try width: 128."),
        ("base: {kind: train}\nb: {kind: average, of: bsae}", 1, "There is no system 'bsae'. Did you mean 'base'?"),
        ("a: {kind: average}", 0, "systems.a.of: This setting is needed."),
        ("a: {kind: ensemble, of: [b]}\nb: {kind: ensemble, of: [a]}", 1, "in a circle: a -> b -> a"),
        ("a: {like: b}\nb: {like: a}", 1, "in a circle: a -> b -> a"),
        ("a: {kind: train}\nb:\n  like: a\n  heads: 5", 1, "5 heads do not divide"),
        ("a: {kind: train, grid: {seed: [1, 1]}}", 0, "listed twice"),
        ("a: {kind: train, grid: {seed: []}}", 0, "at least 1 item"),
        ("a: {kind: train, corpora: [trian]}", 0, "Did you mean 'train'?"),
        ("../a: {kind: train}", 0, "A system's name is"),
        ("a: {kind: train, search: {space: {widht: [32]}}}", 0, "Did you mean 'width'?"),
        ("a: {kind: train, search: {space: {seed: [1]}}}\nb: {kind: mrt, of: a, lsos: ter}", 1, "Did you mean 'loss'?"),
        ("a: {kind: train, search: {space: {init: [uniform, orthogonl]}}}", 0, "not 'orthogonl'"),
        ("a: {kind: train, search: {space: {seed: [1]}}}\nb: {kind: average, of: a/trial=2}", 1, "the search itself"),
        ("a: {kind: train\nb: {kind: train}", 1, "not valid YAML"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_the_likely_fix(toy, text, line, message):
    toy.set_systems(text)
    with pytest.raises(InputError) as refusal:
        keys(toy)
    assert str(refusal.value).startswith(f"{toy.file}:{FIRST + line}: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("source: dev.en", "source: dve.en", r":5: data.dev.source: There is no file .*Did you mean 'dev.en'"),
        ("  vocabulary: {size", "  vocabulary: {szie", r":10: .*Did you mean 'size'"),
        ("target: train.de", "targte: train.de", r":4: .*Did you mean 'target'"),
        ("updates: 60", "updats: 60", r":12: defaults.train.updats: .*Did you mean 'updates'"),
        ("  train: {encoder", "  trian: {encoder", r":12: .*Did you mean 'train'"),
        ("name: toy", "baseline: reverse", r":1: baseline: 'reverse' does not translate"),
        ("  languages", "\tlanguages", r":3: .*indent with spaces"),
    ],
)
def test_a_fault_outside_the_systems(toy, old, new, message):
    toy.file.write_text(toy.file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        keys(toy)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("systems.base.epohcs=3", "--set systems.base.epohcs=3: .*Did you mean 'epochs'"),
        ("systems.bsae.epochs=3", "--set systems.bsae.epochs=3: .*Did you mean 'base'"),
        ("defaults.train.width=wide", "--set defaults.train.width=wide: "),
        ("systems.x={kind: train, select: worst}", "worst}: systems.x.select: "),
        ("systems.x={kind: train, select: worst, grid: {seed: [1, 2]}}", "}}: systems.x.select: "),
        ("systems.x={kind: train, grid: {decode.beam: [0]}}", "}}: systems.x.grid.decode.beam: "),
        ("epochs", "Write it as KEY=VALUE"),
        ("systems.base.epochs=[1", "not valid YAML"),
    ],
)
def test_a_fault_in_an_override_names_the_override(toy, override, message):
    with pytest.raises(InputError, match=message):
        keys(toy, override)


def test_the_command_refuses_with_status_2_and_starts_nothing(toy):
    toy.set_systems("a: {kind: train, epohcs: 3}")
    stderr = toy.tutti("run", status=2).stderr
    assert (
        stderr
        == f"error: experiments.yaml:{FIRST}: systems.a.epohcs: There is no such setting. Did you mean 'epochs'?\n"
    )
    assert not toy.store.exists()


def test_yaml_means_what_people_mean(toy):
    toy.file.write_text(toy.file.read_text().replace("[en, de]", "[en, no]").replace("name: toy", "name: 2024-05-01"))
    record = record_of(open_plan(toy.file, ["systems.base.learning_rate=1e-4"], None))
    assert (record.languages, record.experiment) == (("en", "no"), "2024-05-01")
    assert record.systems["base"].settings["learning_rate"] == 0.0001


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(toy, encoding):
    before = keys(toy)
    toy.file.write_text(toy.file.read_text(), encoding=encoding, newline="\r\n")
    assert keys(toy) == before


def test_what_expands_without_bound_is_refused(toy):
    values = str(list(range(100)))
    toy.set_systems(
        f"a: {{kind: train, grid: {{seed: {values}, warmup: {values}, updates: {values}, clip: {values}}}}}"
    )
    with pytest.raises(InputError, match="100,000,000 systems, over the limit"):
        keys(toy)
    laughs = ["l0: &l0 [ha, ha]", *(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12))]
    for text in ("\n".join(laughs), "a: &a [*a]"):
        toy.file.write_text(text)
        with pytest.raises(InputError, match="expands to over"):
            keys(toy)


def test_damaged_files_get_a_message_or_a_plan(toy):
    generator, text = random.Random(0), toy.file.read_text() + "  all: {kind: rerank, of: base, features: [reverse]}\n"
    refused = 0
    for _ in range(150):
        at = generator.randrange(len(text))
        junk = generator.choice(["", "{", "]", ": ", "\n", "*a", "null", "-1", "'", "[]", "{}", "\0"])
        toy.file.write_text(text[:at] + junk + text[at + generator.randrange(12) :])
        try:
            keys(toy)
        except InputError:
            refused += 1
    assert 100 < refused < 150


def test_names_places_resources_and_stated_defaults_are_no_part_of_a_key(toy, tmp_path_factory):
    final = "final: {kind: rerank, of: base, features: [reverse, length]}"
    toy.set_systems(BASE + final)
    before = set(keys(toy).values())
    other = Toy(shutil.copytree(toy.folder, tmp_path_factory.mktemp("other") / "copy"))
    other.set_systems(BASE + final)
    (other.folder / "train.en").rename(other.folder / "corpus.en")
    text = other.file.read_text().replace("train.en", "corpus.en").replace("base", "one").replace("reverse", "back")
    other.file.write_text(text)
    assert set(keys(other, "systems.one.seed=1", "systems.one.resources={cpus: 2}", "name=new").values()) == before


def test_a_setting_that_changes_no_result_changes_no_key(toy):
    assert keys(toy, "defaults.decode.batch_tokens=500") == keys(toy)


def test_scoring_without_case_retrains_nothing(toy):
    before, after = keys(toy), keys(toy, "scoring={lowercase: true, ter_case_sensitive: true}")
    assert {label.split()[1] for label in before if before[label] != after[label]} == {"score"}


def test_what_is_protected_reruns_no_fine_tuning(toy):
    toy.set_systems(BASE + "mean: {kind: average, of: base, last: auto}\nrisk: {kind: mrt, of: mean}")
    before, after = keys(toy), keys(toy, "defaults.decode={protect_patterns: Acme, recase: false}")
    assert {label.split()[1] for label in before if before[label] != after[label]} == {"decode", "score"}


def test_a_new_version_of_decoding_keeps_studies_and_translated_corpora(toy, monkeypatch):
    def planned():
        plan = open_plan(toy.file, ["data.corpora.more={monolingual: train.de, translated_by: reverse}"], None)
        return {step.key for step in plan.steps() if step.job.kind == "train"}, plan.planner.searches["sweep"].key

    sweep = "sweep: {kind: train, search: {trials: 2, space: {seed: [1, 2]}}}"
    toy.set_systems(BASE + "more: {kind: train, corpora: [train, more]}\n" + sweep)
    before, old = planned(), keys(toy, "systems.more.corpora=train")
    monkeypatch.setattr("tutti.orchestrator.planning.systems.DECODE", replace(DECODE, version=99))
    assert planned() == before
    assert keys(toy, "systems.more.corpora=train") != old


def test_a_reranker_samples_without_the_shortlist(toy):
    toy.set_systems(BASE + "final: {kind: rerank, of: base, samples: 4}")
    steps = open_plan(toy.file, ["defaults.decode={fast: true, shortlist: true}"], None).steps()
    searches = {step.arguments["system"].decode for step in steps if step.job.kind == "decode"}
    assert {(each.search, each.shortlist) for each in searches} == {("beam", True), ("sample", False)}


def test_a_new_test_set_changes_no_key(toy):
    toy.set_systems(BASE + "final: {kind: rerank, of: base, features: [reverse, length]}")
    tests = "data.test={test: {source: test.en, target: test.de}, more: {source: more.en, target: more.de}}"
    assert keys(toy).items() < keys(toy, tests).items()


def test_a_grid_is_a_product_and_its_name_stands_for_its_members(toy):
    planned = systems(
        toy,
        """
        twins: {kind: train, grid: {seed: [2, 3], decode.beam: [1, 5]}}
        mean: {kind: average, of: twins}
        pair: {kind: ensemble, of: [mean/seed=2]}
        """,
    )
    points = [f"seed={seed}/decode.beam={beam}" for seed in (2, 3) for beam in (1, 5)]
    assert list(planned) == [*(f"{group}/{point}" for group in ("twins", "mean") for point in points), "pair"]
    assert planned["mean/seed=3/decode.beam=1"].parents == ["twins/seed=3/decode.beam=1"]
    assert planned["pair"].parents == [f"mean/{point}" for point in points[:2]]
    assert len({tuple(planned[f"twins/{point}"].steps) for point in points}) == 2


def test_own_settings_win_over_like_and_like_over_defaults(toy):
    text = "a: {kind: train, width: 64, seed: 5, decode: {beam: 2}}\nb: {like: a, seed: 6}"
    settings = systems(toy, text, "defaults.decode={beam: 9, length_penalty: 0.3}")["b"].settings
    assert (settings["seed"], settings["width"], settings["updates"]) == (6, 64, 60)
    assert (settings["decode"]["beam"], settings["decode"]["length_penalty"]) == (2, 0.3)


@pytest.mark.parametrize(("only", "baseline"), [((), "base"), (["other", "base"], "base"), (["other"], None)])
def test_only_does_not_make_another_system_the_baseline(toy, only, baseline):
    toy.set_systems("lm: {kind: ngram-lm}\nbase: {kind: train}\nother: {kind: train, seed: 2}")
    assert record_of(open_plan(toy.file, (), None, [*only, "lm"] if only else ())).baseline == baseline


def test_each_vocabulary_has_a_label_and_a_summary_of_its_own(toy):
    toy.set_systems("base: {kind: train}\nown: {kind: train, vocabulary: {size: 330}}\nsame: {like: own, seed: 2}")
    record = record_of(open_plan(toy.file, (), None))
    assert len({step.label for step in record.steps.values()}) == len(record.steps)
    assert record.data["vocabulary for own"] != record.data["vocabulary"] == keys(toy)["data: vocabulary"]


def test_a_step_that_failed_under_only_is_reported_until_a_later_run_gets_past_it(toy):
    whole, part = open_plan(toy.file, (), None), record_of(open_plan(toy.file, (), None, ["base"]))
    whole.store.create()
    part.failures = {keys(toy)["base: train"]: "It gave up."}
    records.save(whole.store, part)
    assert current_record(whole).failures == part.failures
    records.save(whole.store, record_of(open_plan(toy.file, (), None)))
    assert current_record(whole).failures == {}


def test_only_plans_what_the_named_systems_need(toy):
    toy.set_systems(BASE + "twins: {kind: train, grid: {seed: [2, 3]}}\nmean: {kind: average, of: base}")
    trained = {label for label in keys(toy, only=["mean", "twins/seed=3"]) if label.endswith(": train")}
    assert trained == {"base: train", "twins/seed=3: train"}
    assert "reverse: train" in toy.tutti("plan", "--only", "mean", "reverse").stdout


def test_what_rests_on_a_search_waits_for_it(toy):
    toy.set_systems("a: {kind: train, search: {space: {seed: {low: 1, high: 9}}}}\nb: {kind: average, of: a}")
    plan = open_plan(toy.file, (), None)
    assert plan.planner.undecided == ["a", "b"]
    assert not [step for step in plan.steps() if step.job.neural]


def test_a_baseline_that_a_search_would_spoil_is_refused_before_it(toy):
    toy.set_systems("a: {kind: train, search: {keep: 2, space: {seed: [1, 2, 3]}}}")
    with pytest.raises(InputError, match="stands for 2 systems"):
        keys(toy, "baseline=a")


def test_a_grid_of_seeds_can_be_the_baseline_and_no_other_grid(toy):
    toy.set_systems("a: {kind: train, grid: {seed: [1, 2]}}\nb: {kind: train, grid: {width: [32, 64]}}")
    assert record_of(open_plan(toy.file, ["baseline=a"], None)).baseline == "a"
    with pytest.raises(InputError, match="stands for 2 systems"):
        keys(toy, "baseline=b")


def test_what_is_like_a_search_waits_for_its_one_winner(toy):
    toy.set_systems("a: {kind: train, search: {space: {width: [32, 64]}}}\nb: {like: a, seed: 2}")
    assert open_plan(toy.file, (), None).planner.undecided == ["a", "b"]
    with pytest.raises(InputError, match=r"systems\.b\.like: 'a' is several searches"):
        keys(toy, "systems.a.grid={seed: [1, 2]}")


@pytest.mark.parametrize("only", [(), ["base"]])
def test_a_run_keeps_the_checkpoints_that_any_system_in_the_file_needs(toy, only):
    toy.set_systems("""
        base: {kind: train, updates: 100, checkpoint_every: 1}
        mean: {kind: average, of: base, search: {space: {last: [2, 70]}}}
    """)
    assert open_plan(toy.file, (), None, only).kept_checkpoints == {"base": 70}
    assert open_plan(toy.file, ["systems.mean.search=null"], None, only).kept_checkpoints == {"base": 10}


def test_a_study_starts_anew_when_any_input_in_its_space_changes(toy):
    toy.set_systems("a: {kind: ngram-lm, search: {space: {corpora: [[train], [train], [train, more]]}}}")
    before = record_of(open_plan(toy.file, (), None)).studies
    assert record_of(open_plan(toy.file, ["systems.a.search.trials=50"], None)).studies == before
    (toy.folder / "more.de").write_text("Ein anderer Text.\n")
    assert record_of(open_plan(toy.file, (), None)).studies != before


def test_planning_imports_nothing_heavy(toy):
    code = "import sys, pathlib, tutti.orchestrator.planning.plan as p\n"
    code += "p.open_plan(pathlib.Path(sys.argv[1]), (), None)"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)", toy.file], text=True)
    assert not {"torch", "ray", "mlflow", "numba", "optuna"} & set(loaded.split())
