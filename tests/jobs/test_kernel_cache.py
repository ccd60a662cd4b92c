import os

from tutti.jobs.kernel_cache import SHARED, forget_stale_kernels


def test_only_kernels_older_than_a_shared_file_are_forgotten(tmp_path):
    times = dict.fromkeys(SHARED, 100) | {SHARED[1]: 300, "a/__pycache__/old.nbi": 200, "__pycache__/new.nbi": 400}
    for name, time in times.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time, time))
    forget_stale_kernels(tmp_path)
    assert [path.name for path in tmp_path.rglob("*.nbi")] == ["new.nbi"]
