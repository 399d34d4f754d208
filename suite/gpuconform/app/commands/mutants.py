"""Put faults into a target, one at a time, and report the share of them that a run catches."""

import argparse
from dataclasses import replace

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these mutants; * matches any text")
    add("--list", action="store_true", help="print their names and run nothing")
    add("--target", default="reference", metavar="T", help="reference (the default), ort, ort@V or ort@PATH")
    add(
        "--profile",
        dest="gpuconform_profile",
        default="full",
        metavar="NAME",
        help="of each mutant's run: quick, or full (the default)",
    )
    add_options(add, "--store", "-j")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.pipeline.mutants import campaign, score
    from gpuconform.targets import registry

    target = registry.resolve(arguments.target)
    settings = replace(settings_from(arguments), targets=(target.name,))
    mutants = campaign.select(target, arguments.names)
    if arguments.list:
        print(*(mutant.name for mutant in mutants), sep="\n")
        return 0
    target.prepare()
    fates = campaign.run(target, mutants, settings)
    print(*score.lines(fates), sep="\n")
    if not any(fate.outcome.is_scored for fate in fates):
        raise BadInput("nothing was scored: each chosen mutant is equivalent or was not run")
    if weak := score.weak_classes(fates, target.least_percent_caught):
        print(f"Under {target.least_percent_caught}%: {', '.join(weak)}")
    return 1 if weak else 0
