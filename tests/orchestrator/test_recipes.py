from pathlib import Path

import pytest

from tests.support.toy import Toy
from tutti.orchestrator.planning.plan import open_plan

RECIPES = Path(__file__).parents[2] / "recipes"


def planned(name, folder, *overrides):
    """On a made-up corpus, in place of the recipe's own."""
    Toy.create(folder, "base: {kind: train}")
    sets = [
        f"data.{part}={{source: {folder / part}.en, target: {folder / part}.de}}" for part in ("train", "dev", "test")
    ]
    return open_plan(RECIPES / name, [*sets, *overrides], folder / "store").rehearsed


@pytest.mark.parametrize("name", sorted(path.name for path in RECIPES.glob("*.yaml")))
def test_every_recipe_plans(name, tmp_path, model_of):
    offline = [f"systems.t5.model={model_of('t5')}"] if name == "pretrained.yaml" else []
    assert {"train", "score"} <= {step.job.kind for step in planned(name, tmp_path, *offline)}


def test_the_full_size_recipe_decodes_50_best_lists_with_the_papers_five_members(tmp_path):
    steps = planned("liu-full-size.yaml", tmp_path)
    members = [step.arguments["settings"] for step in steps if step.job.kind == "train"]
    shapes = [each.dimensions("tiny") | {"encoder": each.encoder_layers} for each in members[:5]]
    assert [(shape["encoder"], shape["decoder_layers"], shape["width"], shape["heads"]) for shape in shapes] == [
        *[("auto", 6, 1024, 16)] * 2,
        (8, 8, 960, 24),
        (8, 8, 1024, 32),
        (10, 6, 1024, 16),
    ]
    lists = [step.arguments for step in steps if step.job.kind == "decode" and step.arguments["count"] == 50]
    assert {len(each["system"].members) for each in lists} == {5}
