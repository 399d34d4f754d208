"""Runs the suite as a pytest session of its own, in which pytest itself says nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from gpuconform.app import exit_status, pytest_plugin
from gpuconform.app.summary import Summary
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import Settings
from gpuconform.pipeline.starting import begin


def through_pytest(settings: Settings, more: Sequence[str] = (), *, detailed: bool = False) -> Summary:
    here = Path(__file__).parent
    # Whatever project the user stands in, none of its pytest configuration applies here.
    os.environ.pop("PYTEST_ADDOPTS", None)
    isolated = ["-c", os.devnull, f"--rootdir={here}", "--noconftest", "--disable-plugin-autoload"]
    plugins = ["-p", "xdist", "-p", pytest_plugin.__name__, "-p", "no:cacheprovider", "-p", "no:terminal"]
    controller = pytest_plugin.Controller(begin(settings), detailed=detailed)
    arguments = [str(here / "test_conformance.py"), "--assert=plain", *isolated, *plugins, *more]
    status = pytest.main(arguments, [controller])
    if controller.trouble:
        raise BadInput(controller.trouble)
    print(*controller.summary.lines, sep="\n", flush=True)
    if status == exit_status.INTERRUPTED:
        raise KeyboardInterrupt
    return controller.summary
