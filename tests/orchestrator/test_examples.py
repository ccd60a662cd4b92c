"""Every YAML example in the manual plans, with stand-ins for the files and the models that it names."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.neural_metrics import TinyComet, TinyEmbedding
from tests.support.toy import Toy
from tutti.orchestrator.experiment.document import merged
from tutti.orchestrator.planning.plan import open_plan

ROOT = Path(__file__).parents[2]
EXAMPLES = {
    page.name: examples
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if (examples := re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
}
CAST = """
base:      {kind: train}
twins:     {kind: train, grid: {seed: [2, 3]}}
deep:      {kind: train, encoder_layers: 2}
rnnsearch: {kind: train, architecture: rnnsearch}
"""
SEGMENT = '<p><seg id="1">text</seg></p>'
WMT = f"""<dataset><doc id="a" origlang="en"><src lang="en">{SEGMENT}</src><ref lang="de" translator="A">{SEGMENT}</ref>
<hyp lang="de" system="ONLINE-B">{SEGMENT}</hyp></doc></dataset>"""
FILE = re.compile(r"(?P<path>[\w./-]*\w\.[a-z]+)(#.*|:(?P<function>\w+))?")
MODEL = re.compile(r"[\w-]+/[\w.-]+(@\w+)?")
load = YAML(typ="safe").load


def stood_in(value, folder, model, keys=()):
    if isinstance(value, dict):
        return {key: stood_in(item, folder, model, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [stood_in(item, folder, model, keys) for item in value]
    if isinstance(value, str) and {"model", "neural"} & set(keys) and MODEL.fullmatch(value):
        return str(model(value, "neural" in keys))
    if not (isinstance(value, str) and (file := FILE.fullmatch(value))):
        return value
    path = folder / Path(file["path"]).name
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for language in ("en", "de"):
                archive.writestr(f"corpus.{language}", "text\n")
    elif path.suffix == ".xml":
        path.write_text(WMT)
    elif file["function"]:
        path.write_text(f"def {file['function']}(*texts): ...\n")
    path.touch()
    return path.name + (file[2] or "")


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_plan(page, tmp_path, model_of):
    """An example may use the systems and corpora of those above it on its page."""

    def model(name, is_metric):
        if not is_metric:
            return model_of("t5" if "t5" in name else "llama")
        folder = tmp_path / name.replace("/", "-")
        if not folder.exists() and "comet" in name:
            TinyComet(folder, "kiwi" if re.search("kiwi|qe", name) else "reference")
        elif not folder.exists():
            TinyEmbedding(folder)
        return folder

    toy = Toy.create(tmp_path, CAST)
    start = load(toy.file)
    del start["data"]["corpora"], start["defaults"]
    for example in map(load, EXAMPLES[page]):
        if all(isinstance(value, dict) and {"kind", "like"} & value.keys() for value in example.values()):
            example = {"systems": example}
        example = stood_in(example, tmp_path, model)
        data = example.get("data", {})
        content = merged(start, example) | {part: start[part] | example.get(part, {}) for part in ("data", "systems")}
        toy.file.write_text(json.dumps(content))
        planned = open_plan(toy.file, (), None)
        assert planned.planner.groups.keys() | set(planned.planner.undecided) == content["systems"].keys()
        start["systems"] = content["systems"] if "test" not in data else start["systems"]
        start["data"] |= {key: data[key] for key in ("corpora", "dev_sets") if key in data}
        start |= {key: content[key] for key in ("scoring",) if key in content}
