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
def real_store(tmp_path_factory):
    """The plugin has a cache-key collision in And, which turns a run without expectations red."""
    location = tmp_path_factory.mktemp("real") / "store"
    chosen = ["--op", "And", "--toggle", "default", "--no-expectations", "-j", "1"]
    assert cli.main(["run", "--target", "ort", *chosen, "--store", str(location)]) == 1
    return location
