"""The `gpuconform` command. Each module under `app/commands/` is a subcommand, with `configure` and `run`."""

import argparse
import importlib
import io
import pkgutil
import sys
from collections.abc import Sequence
from typing import NoReturn

from gpuconform.app import commands
from gpuconform.core.errors import USER_ERRORS, BadInput, one_line
from gpuconform.store import urls

_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes stray arguments, and a URL among them may hold credentials.
        message = " ".join(map(urls.public_name, message.split()))
        raise BadInput(f"{message} (see `{self.prog} --help`)")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names and messages may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(
        prog="gpuconform",
        description="Checks that a WebGPU implementation of ONNX is right whatever it ran before.",
        epilog="Exit status: 0 nothing unexpected, 1 a fault found, 2 bad input or nothing judged.",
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
    try:
        parsed = parser.parse_args(arguments)
        return int(parsed.command(parsed))
    except USER_ERRORS as error:
        print(f"gpuconform: {one_line(error, 4000)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return _INTERRUPTED
