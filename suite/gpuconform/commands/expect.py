"""Propose the update of the expectations that would make a run green."""

import argparse
import sys

from gpuconform.settings import Settings, add_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", metavar="RUN", help="default: the latest")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.expectations.propose import proposal
    from gpuconform.store.files import Store

    store = Store(Settings.from_arguments(arguments).store)
    runs = store.run_rows(arguments.run_id)
    run_id = runs[0]["run_id"]
    passes = store.rows("results", run_id, ["message"], status="pass", expected=False)
    entries = list(proposal(runs, store.rows("findings", run_id), passes))
    print("\n".join(entries), end="")
    print(f"{len(entries)} change(s) for run {run_id}; see docs/expectations.md", file=sys.stderr)
    return 0
