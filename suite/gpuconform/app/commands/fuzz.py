"""Draw graphs of several ops, and shrink each that goes wrong to a few nodes and the rewrite at fault."""

import argparse
import dataclasses
import functools
import secrets
from pathlib import Path

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput

_LONGEST_SECONDS = 7 * 86400


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", metavar="N", type=float, default=60, help="for how long to draw graphs (default: 60)")
    add("--seed", dest="gpuconform_seed", metavar="N", type=int, help="of the graphs (default: a fresh one)")
    add("--keep", metavar="DIR", type=Path, help="save the smallest graph of each fault as a case folder")
    flags = ("--target", "--store", "--option", "--expectations", "--no-expectations", "--run-id")
    add_options(add, *flags, "--subgroup-size", "--step-timeout")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.pipeline.fuzzing import fuzz
    from gpuconform.report import case_folder

    if not 0 < arguments.seconds <= _LONGEST_SECONDS:
        raise BadInput(f"--seconds takes more than 0 and at most {_LONGEST_SECONDS}")
    settings = settings_from(arguments)
    if settings.seed is None:
        settings = dataclasses.replace(settings, seed=secrets.randbits(31))
    keep = arguments.keep and case_folder.root(arguments.keep)
    run = fuzz(settings, arguments.seconds, keep, functools.partial(print, flush=True))
    print(*run.summary(), sep="\n")
    return run.exit_status
