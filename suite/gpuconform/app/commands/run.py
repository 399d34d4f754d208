"""Run the conformance suite, as `pytest suite/` does."""

import argparse

from gpuconform.app.options import add_attach, add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument)
    parser.add_argument("--junitxml", metavar="FILE", help="also write a JUnit XML report")
    add_attach(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.attaching import attached
    from gpuconform.app.session import through_pytest

    more = [f"--junitxml={arguments.junitxml}"] if arguments.junitxml else []
    with attached(settings_from(arguments), arguments.attach) as settings:
        return through_pytest(settings, more).exit_status
