"""What the docs show is what the product takes."""

import re
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.conftest import EVERY_KIND
from tests.support.toy import Toy
from tutti.jobs.files import read_json
from tutti.orchestrator.experiment.schema import json_schema, markdown
from tutti.orchestrator.planning.kinds.table import KINDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
load = YAML(typ="safe").load


def test_the_page_of_settings_is_current():
    assert (ROOT / "docs/settings.md").read_text() == markdown(KINDS) + "\n", "Run `tutti schema --markdown`."


def test_the_published_schema_is_current():
    assert read_json(ROOT / "experiments.schema.json") == json_schema(KINDS), "Run `tutti schema`."


def test_the_python_example_of_metrics_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/metrics.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["utility"].shape == (3, 3)


def test_the_json_schema_takes_good_files_and_refuses_a_misspelt_key(tmp_path):
    validator = jsonschema.Draft202012Validator(json_schema(KINDS))
    good = load(Toy.create(tmp_path, EVERY_KIND).file)
    validator.validate(good)
    validator.validate(load(ROOT / "experiments.yaml"))
    good["systems"]["several"] = {"kind": "average", "of": ["base", "r2l"]}
    validator.validate(good)
    good["systems"]["base"]["epohcs"] = 3
    assert not validator.is_valid(good)


def test_init_writes_a_quickstart_that_plans_and_overwrites_nothing(tmp_path):
    toy = Toy.create(tmp_path, "base: {kind: train}")
    toy.tutti("init", "new")
    assert "final: tune" in toy.tutti("plan", "new/experiments.yaml").stdout
    assert "there already" in toy.tutti("init", status=2).stderr
    assert "name: toy" in toy.file.read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_are_valid(page):
    text, schema = page.read_text(), json_schema(KINDS)
    del schema["required"], schema["$defs"]["DataSettings"]["required"]
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    for example in map(load, re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)):
        if all(isinstance(value, dict) and "kind" in value for value in example.values()):
            example = {"systems": example}
        jsonschema.validate(example, schema)
