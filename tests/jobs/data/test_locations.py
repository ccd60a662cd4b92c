import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from tutti.jobs.data.locations import locate
from tutti.jobs.errors import InputError
from tutti.jobs.settings import paths_in
from tutti.orchestrator.planning.plan import open_plan

SHA256 = hashlib.sha256(b"Hallo\n").hexdigest()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that a server on loopback serves, and the URL of the file in it."""
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "train.de").write_bytes(b"Hallo\n")
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("TUTTI_DOWNLOADS", raising=False)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/train.de"
        server.shutdown()


def test_a_url_is_downloaded_once(served, tmp_path, capsys):
    folder, url = served
    [path] = locate({"url": url, "sha256": SHA256.upper()}, tmp_path)
    assert (path.name, path.read_bytes()) == ("train.de", b"Hallo\n")
    assert "100%" in capsys.readouterr().err
    (folder / "train.de").unlink()
    assert locate({"url": url, "sha256": SHA256}, tmp_path) == [path]


def test_a_step_reads_a_download_from_the_store_which_every_node_sees(served, tmp_path):
    text = f"{{url: {served[1]}, sha256: {SHA256}}}"
    sides = f"{{source: {text}, target: {text}}}"
    data = f"data: {{languages: [en, de], dev: {sides}, train: {sides}}}"
    (tmp_path / "experiments.yaml").write_text(f"{data}\nsystems: {{lm: {{kind: ngram-lm}}}}")
    plan = open_plan(tmp_path / "experiments.yaml", None, None)
    (path,) = {path for step in plan.steps() for path in paths_in(step.arguments) if not plan.store.key_of(path)}
    assert path.is_relative_to(plan.store.root)
    assert path.read_bytes() == b"Hallo\n"


def test_a_download_with_another_checksum_is_refused_and_not_kept(served, tmp_path):
    with pytest.raises(InputError, match=SHA256):
        locate({"url": served[1], "sha256": "0" * 64}, tmp_path)
    assert not list(filter(lambda path: path.is_file(), (tmp_path / "cache").rglob("*")))


def test_the_downloads_folder_comes_first_if_its_file_is_the_right_one(served, tmp_path, monkeypatch):
    folder, url = served
    copy = (folder / "train.de").rename(tmp_path / "train.de")
    with pytest.raises(InputError, match="TUTTI_DOWNLOADS"):
        locate({"url": url, "sha256": SHA256}, folder)
    monkeypatch.setenv("TUTTI_DOWNLOADS", str(tmp_path))
    assert locate({"url": url, "sha256": SHA256}, folder) == [copy]
    copy.write_text("other")
    with pytest.raises(InputError, match="another sha256"):
        locate({"url": url, "sha256": SHA256}, folder)


def test_two_globs_sort_alike(tmp_path):
    folder = tmp_path / "[data]"
    folder.mkdir()
    for name in ("news.en", "news.dev.en", "news.de", "news.dev.de"):
        (folder / name).touch()
    assert [path.stem for path in locate("*.en", folder)] == [path.stem for path in locate("*.de", folder)]


def test_a_package_path_finds_installed_files(tmp_path):
    assert [path.name for path in locate("package:tutti.jobs/l*s.py", tmp_path)] == ["lines.py"]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("trian.de", "Did you mean 'train.de'"),
        (".", "is a folder"),
        ("package:not_installed/a", "No package"),
        ("http://127.0.0.1/a", "needs its checksum"),
        ({"url": "http://127.0.0.1/a", "sha256": "abc"}, "64 hexadecimal"),
        ([], "Expected a path"),
    ],
)
def test_a_wrong_location_gets_the_likely_fix(tmp_path, location, message):
    (tmp_path / "train.de").touch()
    with pytest.raises(InputError, match=message):
        locate(location, tmp_path)
