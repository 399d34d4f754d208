"""Search for cache-key collisions: run each case cold, group by key, and confirm each suspect."""

import argparse
import dataclasses

from gpuconform.commands.run import through_pytest
from gpuconform.settings import Settings, add_options
from gpuconform.status import Mode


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
    settings = dataclasses.replace(
        Settings.from_arguments(arguments),
        profile="full",
        modes=(Mode.COLD,),
        toggles=("default",),
        hunt_only=True,
    )
    return through_pytest(settings, ["--tb=no"], detailed=True).exit_status
