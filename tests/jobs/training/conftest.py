import pytest
import torch

from tests.support.lessons import Lesson


@pytest.fixture(scope="session")
def lesson(tmp_path_factory):
    return Lesson.create(tmp_path_factory.mktemp("lesson"))


@pytest.fixture(autouse=True)
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
