"""Search for cache-key collisions: run each case cold, group by key, and confirm each suspect."""

import argparse
import dataclasses

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.status import Mode


def configure(parser: argparse.ArgumentParser) -> None:
    flags = (
        "--target",
        "--op",
        "--store",
        "--cases",
        "--option",
        "--seed",
        "-j",
        "--expectations",
        "--no-expectations",
    )
    add_options(parser.add_argument, *flags)


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.session import through_pytest

    settings = dataclasses.replace(
        settings_from(arguments),
        profile="full",
        modes=(Mode.COLD,),
        toggles=("default",),
        hunt_only=True,
    )
    return through_pytest(settings, detailed=True).exit_status
