"""List the ids of the catalogue's cases, one a line, or the parameters of its families."""

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuconform.app.options import add_options, settings_from

if TYPE_CHECKING:
    from gpuconform_cases.family import Family


def configure(parser: argparse.ArgumentParser) -> None:
    add_options(parser.add_argument, "--op", "--families", "--seed")
    parser.add_argument("--quick", action="store_true", help="only those of the quick profile")
    parser.add_argument("--parameters", action="store_true", help="each family and its parameters' values")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.planning.plan import MIXED, Plan
    from gpuconform.planning.sources import Catalogue

    plan = Plan(dataclasses.replace(settings_from(arguments), profile="quick" if arguments.quick else "full"))
    source = plan.source
    assert isinstance(source, Catalogue)
    ops = [op for op in plan.ops if op != MIXED]
    if arguments.parameters:
        lines = (line for op in ops for family in source.families_of(op) for line in _described(family))
    else:
        lines = (case.id for op in ops for case in plan.cases_of(op))
    sys.stdout.writelines(f"{line}\n" for line in lines)
    return 0


def _described(family: "Family") -> Iterator[str]:
    yield family.id
    yield from (f"  {name}: {' '.join(labels)}" for name, labels in family.options.items())
