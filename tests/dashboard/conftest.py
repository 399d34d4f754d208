import pytest

from gpuconform.store.files import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")
