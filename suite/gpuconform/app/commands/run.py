"""Run the conformance suite, as `pytest suite/` does."""

import argparse

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument)
    parser.add_argument("--junitxml", metavar="FILE", help="also write a JUnit XML report")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.session import through_pytest

    more = [f"--junitxml={arguments.junitxml}"] if arguments.junitxml else []
    return through_pytest(settings_from(arguments), more).exit_status
