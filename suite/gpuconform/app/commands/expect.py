"""Propose the update of the expectations that would make a run green."""

import argparse
import sys

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_id", nargs="?", metavar="RUN", help="default: the latest")
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.report import expect
    from gpuconform.store.files import Store
    from gpuconform.store.reader import Reader

    reader = Reader(Store(settings_from(arguments).store))
    parts = reader.run(arguments.run_id)
    entries = list(dict.fromkeys(entry for part in parts for entry in expect.entries(reader, part)))
    sys.stdout.buffer.write("".join(f"{entry}\n" for entry in entries).encode())
    print(f"{len(entries)} change(s) for run {parts[0].run_id}; see docs/expectations.md", file=sys.stderr)
    return 0
