"""Check one .onnx file or case folder in every mode, and name the node that goes wrong."""

import argparse
import functools
from pathlib import Path

from gpuconform.app.options import add_options, settings_from


def _absolute(text: str) -> Path:
    # Links stay as they are, since external data lies beside the link.
    return Path(text).expanduser().absolute()


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", type=_absolute, help="an .onnx file, or a folder in ONNX's test layout")
    add_options(add, "--target", "--option", "--store", "--step-timeout")
    add("--inputs", metavar="FILE.npz", type=_absolute, help="an array for each input (default: generated)")
    add("--dim", metavar="NAME=N", action="append", default=[], help="the extent of a symbolic dimension")
    add("--input-sets", metavar="N", type=int, help="how many sets of inputs to generate (default: 3)")
    add("--seed", metavar="N", type=int, help="of the generated inputs (default: 0)")
    # A reproduction adds this to whichever command it replays.
    add("--no-expectations", action="store_true", help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.check.checker import check
    from gpuconform.app.check.model import Request

    request = Request(arguments.path, arguments.inputs, arguments.dim, arguments.input_sets, arguments.seed)
    return check(request, settings_from(arguments), functools.partial(print, flush=True))
