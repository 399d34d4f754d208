"""Show the ops, types and shader text that a run or a profile does not exercise."""

import argparse
from dataclasses import replace

from gpuconform.app.options import add_options, settings_from
from gpuconform.core.errors import BadInput
from gpuconform.core.settings import PROFILES


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run_id", nargs="?", metavar="RUN", help="default: the latest, unless --target is given")
    add("--missed", action="store_true", help="also print the shader text and the branches that are missed")
    add_options(add, "--store", "--target", "--profile", "--op")


def run(arguments: argparse.Namespace) -> int:
    from gpuconform.pipeline import shader_coverage
    from gpuconform.report import coverage, kernels
    from gpuconform.store.files import Store
    from gpuconform.store.reader import Reader

    settings = settings_from(arguments)
    if not arguments.gpuconform_targets:
        if arguments.gpuconform_profile or settings.ops:
            raise BadInput("--profile and --op need a --target; a stored run has its own")
        store = Store(settings.store)
        for part in {part.target: part for part in Reader(store).run(arguments.run_id)}.values():
            print(*coverage.record(store, [part]), sep="\n")
            for line in kernels.ways(part.target, Reader(store).ways(part), with_texts=arguments.missed):
                print(line)
            if part.profile in PROFILES and not (part.selection.replay or part.selection.case):
                for line in shader_coverage.record(store, part, with_texts=arguments.missed):
                    print(line)
        return 0
    if arguments.run_id:
        raise BadInput("give a run or a --target, not both")
    for target in settings.targets:
        if not (rows := shader_coverage.measured(replace(settings, targets=(target,)))):
            raise BadInput(f"{target} has no library whose shader text could be read; try --target ort")
        title = f"{target}: profile {settings.profile}"
        print(*kernels.coverage(title, rows, with_texts=arguments.missed), sep="\n")
    return 0
