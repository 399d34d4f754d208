"""The `gpuconform` command. Each module under `app/commands/` is a subcommand, with `configure` and `run`."""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuconform.app import commands, exit_status
from gpuconform.core.errors import BadInput
from gpuconform.store import urls


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes stray arguments, and a URL among them may hold credentials.
        message = " ".join(map(urls.public_name, message.split()))
        raise BadInput(f"{message} (see `{self.prog} --help`)")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names and messages may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parsed = command_line().parse_args(arguments)
        status = int(parsed.command(parsed))
        sys.stdout.flush()
    except SystemExit:
        raise
    except BaseException as error:
        return exit_status.report(error)
    return status


def command_line() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="gpuconform",
        description="Checks that a WebGPU implementation of ONNX is right whatever it ran before.",
        epilog="Exit status: 0 all as expected, 1 a fault found, 2 bad input or nothing judged, 130 Ctrl-C.",
    )
    choices = parser.add_subparsers(required=True, metavar="COMMAND")
    # A command imports the heavy packages inside `run`, so that --help is quick.
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = choices.add_parser(
            found.name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        command.configure(subparser)
        subparser.set_defaults(command=command.run)
    return parser
