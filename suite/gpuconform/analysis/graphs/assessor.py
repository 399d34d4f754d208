"""Says what the result of a graph means for a run. The graphs that it shrinks to are results of their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.graphs import single_ops
from gpuconform.analysis.graphs.tracing import Trace, Tracer
from gpuconform.core.finding import Assessment, Blame, Cause, Signature, Symptom, Trigger
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Ending
from gpuconform.core.verdict import Result
from gpuconform_cases.graphs.case import GRAPH, GraphCase

_CONTROL_FLOW = {"If", "Loop", "Scan"}


@dataclass(frozen=True)
class GraphAssessor:
    of_cases: Assessor
    tracer: Tracer

    def assess(self, results: Sequence[Result]) -> list[Assessment]:
        return [assessment for result in results for assessment in self._assess(result)]

    def _assess(self, result: Result) -> list[Assessment]:
        case = result.case
        if not isinstance(case, GraphCase) or not result.status.fails:
            return self.of_cases.assess([result])
        traces = list(self.tracer.traces(case)) or [self.tracer.after_others(result)]
        shrunk = list(map(self._of_trace, traces))
        worst = min(shrunk, key=lambda assessment: assessment.expected)
        return [replace(worst, result=result), *(a for a in shrunk if a.result is not result)]

    def _of_trace(self, trace: Trace) -> Assessment:
        detail = tuple(filter(None, [trace.rewrite or _ops_of(trace), trace.manner.detail]))
        signature = Signature(GRAPH, trace.manner.status.value, detail=detail)
        own = Symptom(trace.case.id, signature, (Trigger(_parts_of(trace.case), signature),))
        blame = Blame.LIMIT if trace.result.observation.ending is Ending.LIMIT else Blame.PROVIDER
        return self._matched(
            trace.result,
            [own, *self._as_single_ops(trace)],
            Blame.OPTIMIZER if trace.is_optimizers else blame,
        )

    def _as_single_ops(self, trace: Trace) -> Iterator[Symptom]:
        """The same failure as the catalogue would have seen it."""
        result, case = trace.result, trace.case
        if len(case.sketch.nodes) == 1 and not result.index:
            yield from single_ops.as_listed(result, case, self.of_cases.known)
        elif not trace.is_optimizers and (values := self.tracer.values(case)):
            yield from single_ops.collisions(result, case, values, self.tracer.alone)

    def _matched(self, result: Result, symptoms: Sequence[Symptom], blame: Blame) -> Assessment:
        """By any of the symptoms, or else new by the first."""
        known, toggles = self.of_cases.known, self.of_cases.toggles
        matched = [(match, symptom) for symptom in symptoms if (match := known.match(symptom, toggles))]
        for match, symptom in sorted(matched, key=lambda pair: not pair[0].excuses):
            return Assessment(result, match.excuses, symptom, match.fault.cause, differs=match.differs)
        signature = symptoms[0].signature
        name = re.sub("[^A-Za-z0-9]+", "_", signature.detail[0])
        digest = short_hash(repr([self.of_cases.target_kind, signature.to_json()]))[:8]
        return Assessment(result, False, symptoms[0], Cause(f"{name[:60]}-{digest}", blame))


def _parts_of(case: GraphCase) -> str:
    """A shrunk graph as a trigger. A listed id matches if the graph has each op and type that it names."""
    return f"{GRAPH}/shrunk:{','.join([*sorted({*case.sketch.op_types}), *sorted(case.dtypes)])}"


def _ops_of(trace: Trace) -> str:
    """All that fell back to the CPU count as one, since no kernel of theirs is under test."""
    on_cpu = {node.split()[0] for node in trace.result.observation.cpu_nodes} - _CONTROL_FLOW
    ops = {"CPU" if op in on_cpu else op for op in trace.case.sketch.op_types}
    if "CPU" in ops and ops & _CONTROL_FLOW:
        # It could lose neither, so the handover is at fault. The other ops only put a value on the device.
        ops &= {"CPU", *_CONTROL_FLOW}
    return "+".join(sorted(ops))
