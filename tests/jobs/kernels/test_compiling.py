from pathlib import Path

import pytest

from tutti.jobs.kernels import compiling, dropout


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setattr(compiling, "user_cache_path", lambda name: tmp_path / "home" / name)
    (tmp_path / "kernels").mkdir()
    for name in "ab":
        (tmp_path / "kernels" / f"{name}.py").write_text(name)
    return tmp_path / "kernels"


def test_kernels_are_cached_in_the_packages_folder():
    assert Path(dropout.drop.stats.cache_path).parent == compiling.cache_folder(Path(compiling.__file__).parent)


def test_an_edit_to_any_file_gives_another_folder(package):
    folders = [compiling.cache_folder.__wrapped__(package) for _ in range(2)]
    for name in "ab":
        (package / f"{name}.py").write_text("edited")
        folders.append(compiling.cache_folder.__wrapped__(package))
    assert folders[0] == folders[1]
    assert len(set(folders)) == 3


def test_an_install_that_cannot_be_written_uses_the_users_cache_or_none(package, tmp_path, monkeypatch):
    (package / "__pycache__").touch()  # Permissions would not stop root.
    assert compiling.cache_folder.__wrapped__(package).parent == tmp_path / "home/tutti"
    monkeypatch.setattr(compiling, "user_cache_path", lambda name: package / "a.py" / name)
    assert compiling.cache_folder.__wrapped__(package) is None
    monkeypatch.setattr(compiling, "cache_folder", lambda _: None)
    assert compiling.kernel()(lambda x: x + 1)(1) == 2
