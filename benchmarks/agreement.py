"""Holds the simulator to the driver, on every small case of the catalogue. A run simulates only a sample.

    python benchmarks/agreement.py [--target T] [--toggle NAME] [--subgroup-size N] [--op OP ...]

The exit status is 1 if the two disagree, or if the simulator finds a hazard that is not listed.
"""

import argparse
import contextlib
import statistics
import sys
from collections import Counter

from gpuconform.core import signatures
from gpuconform.core.configuration import SIMULATED
from gpuconform.core.errors import one_line
from gpuconform.core.finding import Blame
from gpuconform.core.sameness import is_same
from gpuconform.core.settings import Settings
from gpuconform.core.simulation import A_SIMULATOR
from gpuconform.core.status import Status
from gpuconform.core.verdict import Result
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.starting import start_job

_DISAGREES, _NEW_HAZARD = "DISAGREES", "agrees, with a NEW HAZARD"
_TOO_LARGE, _UNSUPPORTED = "over the simulator's size limit", "beyond the simulator"


def agreement(arguments: argparse.Namespace) -> bool:
    settings = Settings(
        targets=(arguments.target,),
        profile="full",
        ops=tuple(arguments.op),
        toggles=(arguments.toggle,),
        subgroup_size=arguments.subgroup_size,
    )
    counts, seconds = Counter[str](), []
    with contextlib.closing(Examiners(settings)) as examiners:
        job = start_job(settings, examiners)
        for batch in job.plan.batches():
            job.turn_to(batch)
            for trial in batch.trials:
                driven = job.examiner(batch.target).alone(*trial.steps)
                if not driven.observation.shaders or driven.status is Status.UNSUPPORTED:
                    continue
                simulated = job.examiner(batch.target, batch.toggle).alone(*trial.steps)
                [assessed] = job.assessor(batch).assess([simulated])
                heading = _heading(job, driven, simulated, is_listed=assessed.expected)
                counts[heading] += 1
                seconds += [simulated.observation.seconds] * (heading != _TOO_LARGE)
                if heading in (_DISAGREES, _NEW_HAZARD, _UNSUPPORTED):
                    why = one_line(simulated.verdict.message or driven.verdict.message, 300)
                    print(
                        f"{heading}: {driven.case.id}: {driven.status}, {simulated.status}: {why}", flush=True
                    )
    print(*(f"{count:6} {heading}" for heading, count in counts.most_common()), sep="\n")
    print(f"{statistics.mean(seconds) * 1e3:.1f} ms a case, median {statistics.median(seconds) * 1e3:.1f}")
    return not (counts[_DISAGREES] or counts[_NEW_HAZARD])


def _heading(job: Job, driven: Result, simulated: Result, *, is_listed: bool) -> str:
    if simulated.observation.lacks == A_SIMULATOR:
        return _TOO_LARGE if simulated.verdict.message.endswith("at this size") else _UNSUPPORTED
    if simulated.status is Status.HAZARD and not driven.status.fails:
        return "agrees, with a listed hazard" if is_listed else _NEW_HAZARD
    if not (driven.status.fails or simulated.status.fails):
        return "agrees" if driven.status is simulated.status else _DISAGREES
    if driven.status is simulated.status and is_same(signatures.of(driven), signatures.of(simulated)):
        return "agrees on a failure"
    [target] = job.plan.targets
    blames = set(job.assessors.blames(target, driven.case))
    if {Blame.COMPILER, Blame.DRIVER} & blames:
        return "differs by a listed fault of the compiler or the driver"
    if blames and driven.status.fails and simulated.status.fails:
        return "fails on both, in two ways, by a listed fault"
    return _DISAGREES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="ort")
    parser.add_argument("--toggle", default=SIMULATED, help="or a pose, such as gpu-amd")
    parser.add_argument("--subgroup-size", type=int)
    parser.add_argument("--op", action="append", default=[])
    sys.exit(0 if agreement(parser.parse_args()) else 1)
