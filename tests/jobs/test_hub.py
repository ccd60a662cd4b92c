import shutil
import traceback

import pytest
from huggingface_hub import constants, hf_hub_download

from tests.support.hub import serving
from tutti.jobs import hub as models
from tutti.jobs.errors import InputError, JobError

NEEDED = ["1_Pooling/config.json", "config.json", "model.safetensors", "spiece.model"]
OTHERS = ["modeling_own.py", "pytorch_model.bin", "tf_model.h5", "onnx/config.json", "checkpoint-5/model.safetensors"]


@pytest.fixture
def folder(tmp_path):
    for name in NEEDED + OTHERS:
        (path := tmp_path / "small" / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_text(name)
    (tmp_path / "copy").mkdir()
    return tmp_path / "small"


@pytest.fixture
def hub(monkeypatch, tmp_path, folder):
    with serving(monkeypatch, tmp_path / "home") as hub:
        hub.models["lab/small"] = folder
        yield hub


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_hub_model_is_fetched_once_with_progress_and_without_its_code(hub, tmp_path):
    model, told = models.resolve("lab/small", tmp_path / "pins"), []
    assert model.commit == hub.commit("lab/small")
    models.fetch(model, tmp_path / "copy", lambda *pair: told.append(pair))
    assert contents(tmp_path / "copy") == {name: name for name in NEEDED}
    assert told[-1] == (len("".join(NEEDED)),) * 2
    hub.requests.clear()
    assert contents(models.local_folder(models.resolve("lab/small", tmp_path / "pins"))) == contents(tmp_path / "copy")
    assert not hub.requests


def test_a_name_keeps_its_commit_when_the_hub_moves_on(hub, folder, tmp_path):
    first = models.resolve("lab/small", tmp_path / "pins")
    (folder / "config.json").write_text("newer")
    assert models.resolve("lab/small", tmp_path / "pins") == first
    assert models.resolve(f"lab/small@{hub.commit('lab/small')}", tmp_path / "pins").commit != first.commit


def test_without_a_network_the_hubs_cache_will_do(hub, monkeypatch):
    online = models.resolve("lab/small")
    for name in NEEDED:
        hf_hub_download("lab/small", name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert models.resolve("lab/small") == online
    with pytest.raises(InputError, match="hf download lab/other"):
        models.resolve("lab/other")


def test_a_folder_is_copied_and_contacts_nothing(hub, folder, tmp_path):
    models.fetch(models.resolve(models.locate("small", tmp_path)), tmp_path / "copy")
    (folder / "config.json").write_text("edited")
    assert contents(tmp_path / "copy") == {name: name for name in NEEDED}
    assert not hub.requests


def test_pickled_weights_are_taken_only_for_want_of_safetensors(folder):
    (folder / "model.safetensors").unlink()
    assert "pytorch_model.bin" in models.resolve(str(folder)).sizes
    assert not models.resolve(str(folder), weights=False).weight_bytes
    (folder / "pytorch_model.bin").unlink()
    with pytest.raises(InputError, match="has no weights"):
        models.resolve(str(folder))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab/smal", "neither a folder nor a model on the hub"),
        ("lab/small@v9", "no such branch"),
        ("lab/gated", "is gated"),
        ("./smal", "neither a folder nor a name"),
        ("", "neither a folder nor a name"),
        ("small/config.json", "neither a folder nor a name"),
    ],
)
def test_a_model_that_cannot_be_had_is_refused(hub, folder, tmp_path, name, message):
    hub.models["lab/gated"], hub.gated = folder, {"lab/gated"}
    with pytest.raises(InputError, match=message):
        models.resolve(models.locate(name, tmp_path))


def test_a_token_opens_a_gated_model_and_is_kept_nowhere(hub, monkeypatch, tmp_path):
    hub.gated, secret = {"lab/small"}, "hf_" + "secret"
    monkeypatch.setenv("HF_TOKEN", secret)
    models.fetch(models.resolve("lab/small", tmp_path / "pins"), tmp_path / "copy")
    assert secret not in str(contents(tmp_path))
    monkeypatch.setenv("HF_TOKEN", f"{secret}\f")
    with pytest.raises(InputError) as refusal:
        models.resolve("lab/other")
    assert secret not in "".join(traceback.format_exception(refusal.value))


def test_a_model_too_large_for_the_disk_is_refused_before_the_download(hub, tmp_path):
    sizes = {"model.safetensors": 2 * shutil.disk_usage(tmp_path).total}
    with pytest.raises(JobError, match="GB free"):
        models.fetch(models.resolve("lab/small").model_copy(update={"sizes": sizes}), tmp_path / "copy")


def test_a_missing_extra_is_named(monkeypatch, folder):
    monkeypatch.setattr(models, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install 'tutti-mt\[pretrained\]'"):
        models.resolve(str(folder))
