import pytest

from tutti.jobs.errors import InputError
from tutti.orchestrator.planning.plan import open_plan

FILE = """\
name: ensembles
data:
  languages: [en, de]
  train: {source: text, target: text}
  dev: {source: text, target: text}
systems:
  base: {kind: train}
  twins: {kind: train, grid: {seed: [2, 3]}}
  rnn: {kind: train, architecture: rnnsearch}
  r2l: {kind: train, direction: right-to-left}
  small: {kind: train, vocabulary: {size: 500}}
  lm: {kind: neural-lm}
  ensemble: {kind: ensemble, %s}
  apart: {kind: train, vocabulary: {joint: false}}
  reads_lower: {kind: train, vocabulary: {joint: false, lowercase: source}}
  writes_lower: {kind: train, vocabulary: {joint: false, lowercase: target}}
  joint_lower: {kind: train, vocabulary: {lowercase: source}}
  back: {like: apart, direction: target-to-source}
  back_reads_lower: {like: writes_lower, direction: target-to-source}
  back_writes_lower: {like: reads_lower, direction: target-to-source}
"""


@pytest.fixture
def planned(tmp_path):
    def plan(settings):
        (tmp_path / "text").write_text("one two three\n")
        (tmp_path / "experiments.yaml").write_text(FILE % settings)
        return open_plan(tmp_path / "experiments.yaml", None, None).planner.find_one("ensemble").product

    return plan


def test_a_grid_stands_for_its_members_and_gives_each_its_weight(planned):
    decoder = planned("of: [twins, rnn], weights: [2, 1], decode: {beam: 7}").translator
    assert (len(set(decoder.members)), decoder.weights, decoder.decode.beam) == (3, (2, 2, 1), 7)
    assert planned("of: [twins, rnn], weights: [2, 2]").translator == planned("of: [twins, rnn]").translator


@pytest.mark.parametrize("names", ["apart, reads_lower", "back, back_reads_lower"])
def test_members_need_share_only_the_vocabulary_that_they_write(planned, names):
    assert len(planned(f"of: [{names}]").translator.members) == 2


def test_checkpoints_and_a_choice_on_dev(planned):
    product = planned("of: base, checkpoints: 3, members: auto")
    assert len(set(product.translator.members)) == 3
    assert product.translator.selection.parent in product.steps


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("of: [base, r2l]", "'r2l' is right-to-left and 'base' is left-to-right"),
        ("of: [base, small]", "'small' and 'base' have different vocabularies"),
        ("of: [apart, writes_lower]", "different vocabularies"),
        ("of: [base, joint_lower]", "different vocabularies"),
        ("of: [back, back_writes_lower]", "different vocabularies"),
        ("of: [lm, base]", "'lm' is of kind neural-lm"),
        ("of: [base, twins], weights: [1, 2, 3]", "3 weights for 2 names"),
    ],
)
def test_what_cannot_decode_together_is_refused_by_name(planned, settings, message):
    with pytest.raises(InputError, match=f"experiments.yaml:13: .*{message}"):
        planned(settings)
