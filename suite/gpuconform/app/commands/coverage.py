"""List the ops and types that a run's targets register but the run did not exercise."""

import argparse

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", metavar="RUN", help="default: the latest")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.report import coverage
    from gpuconform.store.files import Store
    from gpuconform.store.reader import Reader

    store = Store(settings_from(arguments).store)
    for line in coverage.record(store, Reader(store).run(arguments.run_id)):
        print(line)
    return 0
