"""Leads from a failure to the source: what it dispatched, and what the nearest passing case does not."""

import itertools
from dataclasses import replace

from gpuconform.core.status import Status
from gpuconform.core.trace import Dispatch
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner

_NEIGHBOURS_TRIED = 12


def dispatches_of(result: Result, examiner: Examiner) -> list[Dispatch]:
    """Those of the failing step, from a dry run. There are none if the target has no tap."""
    executor = examiner.executor
    if not executor.tap.keeps_device or result.observation.failure:
        return []
    dry = replace(executor, tap=replace(executor.tap, traces=True, is_dry=True))
    *_, seen = dry.run([step.uncaptured for step in result.steps])
    return [record for record in seen.trace if isinstance(record, Dispatch)]


def nearest_passing(result: Result, examiner: Examiner) -> Result | None:
    """The first simpler version that passes, of a case that fails by itself. A hang is too dear to try."""
    is_alone = not result.index and len(result.step.cases) == 1
    if not is_alone or not result.case.in_catalogue or result.status is Status.TIMEOUT:
        return None
    neighbours = itertools.islice(result.case.simpler(), _NEIGHBOURS_TRIED)
    tried = (examiner.alone(replace(result.step, cases=(case,), draw=0)) for case in neighbours)
    return next((each for each in tried if each.status is Status.PASS and not each.case.must_reject), None)
