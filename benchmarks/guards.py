"""Takes barriers and bounds checks out of the provider's shaders, one at a time, and says if a run notices.

    python benchmarks/guards.py [--seed N] [--count N] [--profile NAME]

Half of them are barriers. The library shares one string among many barriers, so the edit is made to one
kernel's shaders on their way into the simulator. One that is not noticed is printed with the lines around it.
"""

import argparse
import contextlib
import functools
import os
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gpuconform_wgsl
from gpuconform.core import signatures
from gpuconform.core.sameness import is_regression
from gpuconform.core.settings import Settings
from gpuconform.core.trace import Shader
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.execution.examiners import Examiners
from gpuconform.pipeline.job import Job
from gpuconform.pipeline.picking import picked
from gpuconform.pipeline.starting import batches_of, start_job
from gpuconform.planning.plan import Batch
from gpuconform.targets.ort.build import Build
from gpuconform.targets.ort.runtime import OrtRuntime
from gpuconform.targets.ort.target import Ort
from gpuconform.targets.tap import simulating
from gpuconform_cases.case import Case

_BARRIER = r"(?:workgroup|storage)Barrier\(\);"
_BOUNDS_CHECK = r"(?<=if \()[^\n=!{}]*? (<|>=) [^\n=!{}]*uniforms\.[^\n!{}]*(?=\) \{)"
_GUARD = re.compile(f"{_BARRIER}|{_BOUNDS_CHECK}")
_CONTEXT = 900


class Guard(NamedTuple):
    kernel: str
    text: str
    place: int
    """Among the guards of a shader that have the same text."""

    @property
    def is_barrier(self) -> bool:
        return self.text.endswith(";")


def guards_in(shader: Shader) -> dict[Guard, re.Match[str]]:
    found: dict[Guard, re.Match[str]] = {}
    for each in _GUARD.finditer(shader.source):
        found[Guard(shader.kernel, each[0], sum(guard.text == each[0] for guard in found))] = each
    return found


class EditingRuntime(OrtRuntime):
    def __init__(self, build: Build, guard: tuple[str, str, int]) -> None:
        super().__init__(build)

        @functools.cache
        def without_it(source: str, kernel: str) -> gpuconform_wgsl.Shader:
            if found := guards_in(Shader(kernel, "", source)).get(Guard(*guard)):
                always = {"<": "true", ">=": "false", None: ""}[found[1]]
                source = source[: found.start()] + always + source[found.end() :]
            return gpuconform_wgsl.Shader(source, kernel)

        simulating._shader = without_it


class Edited(Ort):
    runtime = f"{Path(__file__).stem}:EditingRuntime"

    def __init__(self, guard: Guard) -> None:
        super().__init__("ort")
        self.name, self._guard = "edited", guard

    def prepare(self) -> tuple[object, ...]:
        return *super().prepare(), tuple(self._guard)


def simulated_guards(job: Job) -> Iterator[tuple[Guard, tuple[Batch, Case, re.Match[str]]]]:
    for batch in batches_of(job):
        if job.plan.toggles[batch.target][batch.toggle].simulates:
            cases = picked(job, batch).cases
            for case, footprint in job.survey(batch.target, batch.toggle).of(cases).items():
                for shader in footprint.shaders:
                    yield from ((guard, (batch, case, at)) for guard, at in guards_in(shader).items())


def first_report(job: Job, guard: Guard, places: list[tuple[Batch, Case, re.Match[str]]]) -> Result | None:
    target = Edited(guard)
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(job.examiners.workers.close, target.name)
        for batch, case, _ in places:
            job.turn_to(batch)
            sound, [trial] = (
                job.examiner(batch.target, batch.toggle),
                [t for t in batch.trials if case in t.cases],
            )
            [result] = Examiner(replace(sound.executor, target=target), job.examiners.oracle).results(trial)
            if result.status.fails and is_regression(_failure(*sound.results(trial)), _failure(result)):
                return result
    return None


def _failure(result: Result) -> signatures.Signature | None:
    return signatures.of(result) if result.status.fails else None


def main(arguments: argparse.Namespace) -> None:
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")])
    )
    settings = Settings(targets=("ort",), profile=arguments.profile)
    with contextlib.closing(Examiners(settings)) as examiners:
        job, places = start_job(settings, examiners), {}
        for guard, place in simulated_guards(job):
            places.setdefault(guard, []).append(place)
        lot = random.Random(arguments.seed).sample(sorted(places), len(places))
        kinds = ([guard for guard in lot if guard.is_barrier is wanted] for wanted in (True, False))
        drawn, reported = [guard for kind in kinds for guard in kind[: arguments.count // 2]], 0
        for guard in drawn:
            if result := first_report(job, guard, places[guard]):
                reported += 1
                print(f"{result.status}: {guard} in {result.case.id}", flush=True)
            else:
                at = places[guard][0][2]
                before, after = at.string[: at.start()][-_CONTEXT:], at.string[at.end() :][:_CONTEXT]
                print(
                    f"NOT NOTICED in {len(places[guard])} case(s): {guard}\n{before}«{at[0]}»{after}",
                    flush=True,
                )
    print(f"{reported} of {len(drawn)} were reported; they were drawn from {len(places)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--profile", default="full")
    main(parser.parse_args())
