import sys
from urllib.parse import parse_qsl

import pytest
from streamlit.testing.v1 import AppTest

from gpuconform import cli
from gpuconform.store.files import Store
from gpuconform_dashboard.server import APP


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def visit(store, monkeypatch):
    def open_page(address, location=store.name):
        monkeypatch.setattr(sys, "argv", [str(APP), str(location)])
        app = AppTest.from_file(APP, default_timeout=120)
        app.query_params.update(parse_qsl(address.removeprefix("?")))
        assert not app.run().exception
        return app

    return open_page


@pytest.fixture(scope="session")
def run_of_and():
    """The plugin has a cache-key collision in And, which is new to a run without expectations."""
    return ["run", "--target", "ort", "--op", "And", "--toggle", "default", "--no-expectations", "-j", "1"]


@pytest.fixture(scope="session")
def real_store(tmp_path_factory, run_of_and):
    location = tmp_path_factory.mktemp("real") / "store"
    assert cli.main([*run_of_and, "--store", str(location)]) == 1
    return location
