"""Run the conformance suite, as `pytest suite/` does."""

import argparse

from gpuconform.app.options import absolute, add_attach, add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument)
    parser.add_argument("--junitxml", metavar="FILE", type=absolute, help="also write a JUnit XML report")
    add_attach(parser.add_argument)


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.attaching import attached
    from gpuconform.app.session import through_pytest
    from gpuconform.system import outputs

    with attached(settings_from(arguments), arguments.attach) as settings:
        if not arguments.junitxml:
            return through_pytest(settings).exit_status
        outputs.vet_file(arguments.junitxml, "--junitxml", settings.input_files())
        with outputs.staged(arguments.junitxml) as draft:
            return through_pytest(settings, [f"--junitxml={draft}"]).exit_status
