"""Put faults into a target, one at a time, and report the share of them that a run catches."""

import argparse
from dataclasses import replace

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import PROFILES


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="only these mutants; * matches any text")
    add("--list", action="store_true", help="print their names and run nothing")
    add("--target", default="reference", metavar="T", help="reference (the default), ort, ort@V or ort@PATH")
    add(
        "--count",
        type=int,
        metavar="N",
        help="at most so many (default: 100 of ort's, all of the reference's)",
    )
    add("--seed", type=int, default=0, metavar="N", help="of the lot by which ort's are drawn (default: 0)")
    profile = "quick or full (default: both for ort, and full for the reference)"
    add("--profile", dest="gpuconform_profile", metavar="NAME", help=profile)
    add_options(add, "--shard", "--store", "-j", "--step-timeout")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.pipeline.mutants import campaign, score
    from gpuconform.targets import registry

    target, settings = registry.resolve(arguments.target), settings_from(arguments)
    if arguments.count is not None and arguments.count < 1:
        raise BadInput("--count must be at least 1")
    chosen = campaign.select(target, arguments.names, arguments.seed)[
        : arguments.count or target.usual_mutants
    ]
    mutants = campaign.share(chosen, *settings.shard, by_class=not target.usual_mutants)
    if arguments.list:
        print(*(mutant.name for mutant in mutants), sep="\n")
        return 0
    usual = PROFILES if target.usual_mutants else ("full",)
    profiles = (settings.profile,) if arguments.gpuconform_profile else usual
    fates = campaign.run(mutants, replace(settings, targets=(target.name,), shard=(1, 1)), profiles)
    print(*score.lines(fates), sep="\n")
    if not any(fate.outcome.is_scored for fate in fates):
        raise BadInput("nothing was scored: each chosen mutant is equivalent or was not reached")
    # Nobody has read the survivors of a lot, and some of them change nothing.
    shortfall = score.quick_against_full(fates) if target.usual_mutants else score.weak_classes(fates)
    if shortfall:
        print(shortfall)
    return 1 if shortfall else 0
