"""Draws graphs for a while, and records those that ran on the target as an ordinary run."""

import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from gpuconform.analysis.expectations import Expectations
from gpuconform.app.fuzz import keeping
from gpuconform.app.fuzz.search import Search
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.finding import COLLISION, Assessment
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.tally import Tally
from gpuconform.core.trial import Step
from gpuconform.core.verdict import Result
from gpuconform.pipeline import stages
from gpuconform.pipeline.run import Run
from gpuconform.pipeline.starting import begin
from gpuconform.planning import modes
from gpuconform.planning.generated import Generated
from gpuconform.planning.plan import Batch
from gpuconform_cases.graphs.case import GRAPH, GraphCase

PROFILE = "fuzz"
_GRAPHS_IN_A_CONTEXT = 12
_LEAST_SCREENING_SECONDS = 1.0

Say = Callable[[str], None]


def fuzz(settings: Settings, seconds: float, keep: Path | None = None, say: Say = print) -> Run:
    """Each target gets the same graphs, and an equal share of the time."""
    assert settings.seed is not None
    source = Generated(settings.seed)
    run = begin(
        dataclasses.replace(settings, profile=PROFILE, ops=(GRAPH,), toggles=(DEFAULT,)),
        source,
    )
    try:
        for batch in run.batches:
            say(f"{batch.target}: drawing graphs from seed {settings.seed}")
            _Fuzzer(run, batch, keep, say).run(source, seconds / len(run.batches))
    finally:
        run.finish()
    return run


class _Fuzzer:
    def __init__(self, run: Run, batch: Batch, keep: Path | None, say: Say) -> None:
        self._run, self._job, self._batch, self._keep, self._say = run, run.job, batch, keep, say
        self._stored: set[str] = set()
        self._smallest: dict[str, tuple[bool, int, int]] = {}

    def run(self, source: Generated, seconds: float) -> None:
        job, target, deadline = self._job, self._batch.target, time.monotonic() + seconds
        avoided = _failing_when_cold(job.assessors.known[target])
        search = Search(
            functools.partial(source.graph, evaluate=job.graphs.evaluator.values, avoided=avoided)
        )
        on_target = 0.0
        for number in itertools.count():
            # What was learnt of one round's graphs is of no use in the next.
            job.examiners.forget()
            examiner = job.examiner(target)
            until = min(deadline, time.monotonic() + max(on_target, _LEAST_SCREENING_SECONDS))
            for suspect in search.suspects(job.graphs.tracer(examiner), until, _GRAPHS_IN_A_CONTEXT):
                self._record([[examiner.alone(Step.of(suspect))]])
            started = time.monotonic()
            results = examiner.results(
                modes.sampled(f"{GRAPH} {number}", search.sample(_GRAPHS_IN_A_CONTEXT))
            )
            self._record([results])
            on_target = time.monotonic() - started
            if time.monotonic() >= deadline:
                break
        self._look_for_fixes()
        ran = self._run.totals[target].counts.total()
        self._run.record(
            Tally(target, notes=[f"{search.drawn} graphs were drawn, and {ran} ran on the target"])
        )

    def _look_for_fixes(self) -> None:
        """A witness that still fails is left out, so that every finding is one that this search made."""
        due, examiner = (
            self._job.assessors.known[self._batch.target].open_faults,
            self._job.examiner(self._batch.target),
        )
        trials = (
            trial for fault, trial in self._job.assessors.witnesses(self._batch).items() if fault in due
        )
        self._record(
            results for results in map(examiner.results, trials) if results[-1].status is Status.PASS
        )

    def _record(self, trials: Iterable[list[Result]]) -> None:
        assessed = stages.store(self._job, self._batch, map(self._job.assessor(self._batch).assess, trials))
        findings = []
        for assessment in sorted((a for a in assessed if a.cause), key=_order):
            assert assessment.cause
            name, size = assessment.cause.finding_id, _order(assessment)
            if name not in self._smallest or size < self._smallest[name]:
                findings.append(self._finding(assessment, is_first=name not in self._smallest))
                self._smallest[name] = size
        self._run.add(Tally.of(self._batch.target, assessed, findings, []))

    def _finding(self, assessment: Assessment, *, is_first: bool) -> dict[str, object]:
        [row] = stages.conclude(self._job, self._batch, [assessment])
        result = assessment.result
        assert isinstance(result.case, GraphCase)
        if not row.get("shader_diff"):
            # The id would crowd out the message.
            row["summary"] = f"{', '.join(result.case.sketch.op_types)}: {row['message']}"
        if is_first:
            self._say(
                one_line(
                    f"{'known' if row['expected'] else 'NEW'} {row['finding_id']}: {row['summary']}", 160
                )
            )
        if self._keep:
            truth = self._job.examiner(self._batch.target).truth(result.step)
            keeping.save(self._keep, row["finding_id"], result.case, truth.outputs or [])
        return row


def _failing_when_cold(known: Expectations) -> set[str]:
    """The catalogue's cases whose faults are known, and would only take up the time."""
    plain = (f for f in known.listed() if not f.options and f.kind not in (COLLISION, Status.STATE_DEPENDENT))
    return {case_id for failure in plain for case_id in failure.cases}


def _order(assessment: Assessment) -> tuple[bool, int, int]:
    result = assessment.result
    assert isinstance(result.case, GraphCase)
    return assessment.expected, len(result.case.sketch.op_types), result.index
