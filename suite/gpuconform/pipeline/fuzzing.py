"""Draws graphs for a while, and takes those that run on the target through the stages as an ordinary run."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.graphs.search import Search
from gpuconform.core.configuration import DEFAULT
from gpuconform.core.errors import one_line
from gpuconform.core.finding import COLLISION, Assessment
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.core.tally import Tally
from gpuconform.core.trial import Trial
from gpuconform.pipeline import stages
from gpuconform.pipeline.run import Run
from gpuconform.pipeline.starting import begin
from gpuconform.planning.generated import Generated
from gpuconform.planning.plan import Batch
from gpuconform.report import case_folder
from gpuconform.store.files import Row
from gpuconform_cases.graphs.case import GRAPH, GraphCase

PROFILE = "fuzz"

Say = Callable[[str], None]


def fuzz(settings: Settings, seconds: float, keep: Path | None = None, say: Say = print) -> Run:
    """Each target gets an equal share of the time."""
    assert settings.seed is not None
    run = begin(replace(settings, profile=PROFILE, ops=(GRAPH,), toggles=(DEFAULT,)), Generated())
    try:
        for batch in run.batches:
            say(f"{batch.target}: drawing graphs from seed {settings.seed}")
            _Fuzzer(run, batch, keep, say).run(settings.seed, seconds / len(run.batches))
    finally:
        run.finish()
    return run


class _Fuzzer:
    def __init__(self, run: Run, batch: Batch, keep: Path | None, say: Say) -> None:
        self._run, self._job, self._batch, self._keep, self._say = run, run.job, batch, keep, say
        self._smallest: dict[str, tuple[bool, int, int]] = {}

    def run(self, seed: int, seconds: float) -> None:
        job, target, deadline = self._job, self._batch.target, time.monotonic() + seconds
        known = job.assessors.known[target]
        search = Search(seed, job.graphs.evaluator.values, _failing_when_cold(known))
        while True:
            for assessed in self._record(search.round(job.graphs.attributor(job.examiner(target)))):
                search.see(each.result for each in assessed)
            # What was learnt of one round's graphs is of no use in the next.
            job.examiners.forget()
            if time.monotonic() >= deadline:
                break
        # A witness that still fails is left out, so that every finding is one that this search made.
        examiner, witnesses = job.examiner(target), job.assessors.witnesses(self._batch)
        due = (trial for fault, trial in witnesses.items() if fault in known.open_faults)
        list(self._record(trial for trial in due if examiner.results(trial)[-1].status is Status.PASS))
        self._run.record(Tally(target, notes=[search.summary()]))

    def _record(self, trials: Iterable[Trial]) -> Iterator[list[Assessment]]:
        """A cause gets a finding when it is first seen, and again when a smaller graph shows it."""
        for assessed in stages.assessed_trials(self._job, replace(self._batch, trials=trials)):
            stages.store(self._job, self._batch, [assessed])
            findings = []
            for each in sorted(assessed, key=_order):
                smallest = self._smallest.get(each.cause.finding_id) if each.cause else None
                if each.cause and (smallest is None or _order(each) < smallest):
                    self._smallest[each.cause.finding_id] = _order(each)
                    findings.append(self._finding(each, is_first=smallest is None))
            self._run.add(Tally.of(self._batch.target, assessed, findings, []))
            yield assessed

    def _finding(self, assessment: Assessment, *, is_first: bool) -> Row:
        [row] = stages.conclude(self._job, self._batch, [assessment])
        result = assessment.result
        assert isinstance(result.case, GraphCase)
        if not row.get("shader_diff"):
            # The id would crowd out the message.
            row["summary"] = f"{', '.join(result.case.sketch.op_types)}: {row['message']}"
        if is_first:
            news = "known" if row["expected"] else "NEW"
            self._say(one_line(f"{news} {row['finding_id']}: {row['summary']}", 160))
        if self._keep:
            truth = self._job.examiner(self._batch.target).truth(result.step)
            case_folder.save(self._keep, row["finding_id"], result.case, truth.outputs or [])
        return row


def _failing_when_cold(known: Expectations) -> set[str]:
    """The catalogue's cases whose faults are known, and would only take up the time."""
    plain = (f for f in known.listed() if not f.options and f.kind not in (COLLISION, Status.STATE_DEPENDENT))
    return {case_id for failure in plain for case_id in failure.cases}


def _order(assessment: Assessment) -> tuple[bool, int, int]:
    result = assessment.result
    assert isinstance(result.case, GraphCase)
    return assessment.expected, len(result.case.sketch.op_types), result.index
