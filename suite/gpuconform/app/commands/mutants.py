"""Inject faults into the reference, and report the share of them that the suite catches."""

import argparse

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput

_DEFAULT_JOBS = 2


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these mutants; * matches any text")
    parser.add_argument("--list", action="store_true", help="print their names and run nothing")
    add_options(parser.add_argument, "--store", "-j")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.app.mutants import campaign, score
    from gpuconform.store.files import Store

    settings, faults = settings_from(arguments), campaign.select(arguments.names)
    if arguments.list:
        print(*(fault.name for fault in faults), sep="\n")
        return 0
    fates = campaign.run(faults, Store(settings.store), settings.jobs or _DEFAULT_JOBS)
    print(*score.lines(fates), sep="\n")
    if not any(fate.is_scored for fate in fates):
        raise BadInput("nothing was scored: every chosen mutant is harmless")
    return 1 if score.weak_classes(fates) else 0
