"""Run the conformance suite, as `pytest suite/` does."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpuconform.settings import Settings, add_options

if TYPE_CHECKING:
    from gpuconform.run import Run


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument)
    parser.add_argument("--junitxml", metavar="FILE", help="also write a JUnit XML report")


def run(arguments: argparse.Namespace) -> int:
    more = [f"--junitxml={arguments.junitxml}"] if arguments.junitxml else []
    return through_pytest(Settings.from_arguments(arguments), more).exit_status


def through_pytest(settings: Settings, more: Sequence[str] = (), *, detailed: bool = False) -> "Run":
    import pytest

    from gpuconform.pytest_plugin import Controller
    from gpuconform.run import Run

    package = Path(__file__).parent.parent
    # Whatever project the user stands in, none of its pytest configuration applies here.
    os.environ.pop("PYTEST_ADDOPTS", None)
    isolated = ["-c", os.devnull, f"--rootdir={package}", "--noconftest", "--disable-plugin-autoload"]
    plugins = ["-p", "xdist", "-p", "gpuconform.pytest_plugin", "-p", "no:cacheprovider", "--assert=plain"]
    controller = Controller(Run(settings), detailed=detailed)
    pytest.main([str(package / "test_conformance.py"), "-q", "-rN", *isolated, *plugins, *more], [controller])
    return controller.run
