"""Collects what reproduces a finding."""

import platform
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuconform.core.configuration import Description
from gpuconform.core.evidence import Evidence
from gpuconform.core.status import Status
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.numerics.compare import are_tensors, compare
from gpuconform.planning import programs
from gpuconform_cases.case import Array


def collect(result: Result, examiner: Examiner, found: Description) -> Evidence:
    result = _as_it_ran(result, examiner)
    victim, toggle = result.step.only(result.case), examiner.executor.toggle
    truth = examiner.truth(victim)
    expected, bounds = truth.outputs or [], truth.bounds
    if result.alone and result.observation.outputs and not result.verdict.flaws:
        # Within its bounds, so the fault is that it differs from the cold result at all.
        expected, bounds = result.alone.observation.outputs or [], None
    bounds = bounds or [np.zeros(())] * len(expected)
    actual = result.observation.outputs or []
    seeded = {programs.input_buffer(place): x for place, x in enumerate(result.case.seeded.values())}
    if seeded:
        expected, actual, bounds = [], [], [np.asarray(bound.max()) for bound in bounds]
    second = examiner.second_opinion(victim).outputs if expected and truth.source != "numpy" else None
    before = result.step.cases[: result.step.cases.index(result.case)]
    return Evidence(
        program=examiner.program(result.steps),
        status=result.status,
        must_reject=result.case.must_reject,
        first_output=sum(len(case.outputs) for case in before),
        expected=expected,
        bounds=bounds,
        second_opinion=second if second and compare(second, expected, bounds).status is Status.PASS else [],
        actual=actual,
        oracle=truth.source,
        adapter=found.adapter,
        versions=dict(found.versions),
        environment={**found.variables, **toggle.environment} if found.variables else {},
        others=list(_others(result, examiner)),
        seeded=seeded,
        machine={
            "system": platform.system(),
            "release": platform.platform(),
            "architecture": platform.machine(),
        },
    )


def _as_it_ran(result: Result, examiner: Examiner) -> Result:
    """Without the steps before it that could not be captured, and so were left out."""
    before = [step for step in result.steps[:-1] if not step.captured or examiner.can_capture(step.case)]
    return replace(result, trial=replace(result.trial, steps=(*before, result.step)), index=len(before))


def _others(result: Result, examiner: Examiner) -> Iterator[list[Array]]:
    for index, step in enumerate(result.steps):
        cases = [case for case in step.cases if (index, case) != (result.index, result.case)]
        outputs = [y for case in cases for y in examiner.truth(step.only(case)).outputs or []]
        yield outputs if are_tensors(outputs) else []
