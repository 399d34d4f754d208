"""Merge the small results files of finished runs."""

import argparse

from gpuconform.app.options import add_options, settings_from


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, "--store")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.core.errors import BadInput
    from gpuconform.store.compaction import compact
    from gpuconform.store.files import Store

    store = Store(settings_from(arguments).store)
    if not store.exists:
        raise BadInput(f"there is no store at {store.name}")
    done = compact(store)
    print(*done.lines(), sep="\n")
    return 2 if done.problems else 0
