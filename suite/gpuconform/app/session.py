"""Runs the suite as a pytest session of its own."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from gpuconform.app import endings, pytest_plugin
from gpuconform.core.settings import Settings
from gpuconform.pipeline.ledger import Ledger, begin


def through_pytest(settings: Settings, more: Sequence[str] = (), *, detailed: bool = False) -> Ledger:
    here = Path(__file__).parent
    # Whatever project the user stands in, none of its pytest configuration applies here.
    os.environ.pop("PYTEST_ADDOPTS", None)
    isolated = ["-c", os.devnull, f"--rootdir={here}", "--noconftest", "--disable-plugin-autoload"]
    plugins = ["-p", "xdist", "-p", pytest_plugin.__name__, "-p", "no:cacheprovider", "--assert=plain"]
    controller = pytest_plugin.Controller(begin(settings), detailed=detailed)
    arguments = [str(here / "test_conformance.py"), "-q", "-rN", *isolated, *plugins, *more]
    if pytest.main(arguments, [controller]) == endings.INTERRUPTED:
        raise KeyboardInterrupt
    return controller.ledger
