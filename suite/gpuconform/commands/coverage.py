"""List the ops and types that a run's targets register but the run did not exercise."""

import argparse

from gpuconform.settings import Settings, add_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", metavar="RUN", help="default: the latest")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform import coverage
    from gpuconform.store.files import Store

    store = Store(Settings.from_arguments(arguments).store)
    for line in coverage.record(store, store.run_rows(arguments.run_id)):
        print(line)
    return 0
