"""Names the known faults that a model's failure is, or probably is, from its target's list."""

import functools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gpuconform.analysis import known
from gpuconform.analysis.checking.examination import Examination
from gpuconform.analysis.expectations import Expectations
from gpuconform.analysis.graphs.probes import signature_of
from gpuconform.analysis.localising.records import CheckContext
from gpuconform.core import signatures
from gpuconform.core.configuration import Description
from gpuconform.core.finding import Cause, Signature
from gpuconform.core.sameness import OF_A_SHADER, is_same
from gpuconform.core.status import Mode, Status
from gpuconform.core.trial import Step, Trial
from gpuconform.core.verdict import Result
from gpuconform.execution.examiner import Examiner
from gpuconform.models.pieces import Piece
from gpuconform.models.subject import Subject
from gpuconform.oracle.flat_run import NodeName
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_cases.errors import BadCase
from gpuconform_cases.graphs.case import GRAPH

_CASES_READ = 8


@dataclass(frozen=True)
class KnownMatch:
    node: NodeName
    fault: Cause
    is_certain: bool
    """True for the same shader lines or the same message. Wrong numbers may have another cause."""


class KnownFaults:
    def __init__(self, context: CheckContext, found: Description) -> None:
        self._context, self._executor = context, context.examiner.executor
        target, toggle = self._executor.target, self._executor.toggle
        self._known = Expectations(list(map(known.read, target.expectations())), [], target.name, found)
        self._here = target.name, found
        self._options = {*toggle.name.split("+"), *map("=".join, toggle.options.items())}

    def matches(self, subject: Subject, found: Examination, cured: Examiner | None) -> list[KnownMatch]:
        """`cured` runs the target under the options in which the model passes."""
        matches, of_rewrites = [], functools.cache(self._of_rewrites)
        for node, case, failed in _failures(subject, found):
            seen = replace(signatures.of(failed), op=case.op)
            poses = {gpu.pose.toggle for gpu in found.gpus if any(bad.node == node for bad in gpu.bad)}
            names = self._alike(case, seen, self._options | poses)
            is_certain = seen.has_message or seen.kind in OF_A_SHADER
            faults = [self._known.faults[name] for name in names or of_rewrites(case, signature_of(failed))]
            if cured and len(faults) > 1:
                faults = [fault for fault in faults if not _shows(cured, fault)]
            matches += [KnownMatch(node, fault.cause, is_certain and len(faults) == 1) for fault in faults]
        return matches

    def _alike(self, case: Case, seen: Signature, options: Collection[str]) -> list[str]:
        """The faults that fail in this way, and that need nothing which the case lacks."""
        by_fault = defaultdict(list)
        for failure in self._known.listed(None if seen.has_message else seen.op):
            holds = failure.covers(*self._here) and failure.holds_under(options)
            if holds and is_same(replace(failure.signature(), op=seen.op), seen, one_case=False):
                by_fault[failure.fault].append(failure)
        if seen.has_message or seen.kind in OF_A_SHADER:
            return list(by_fault)
        own = _traits(case) | set(seen.kernels)
        return [name for name, failures in by_fault.items() if _needs(failures) <= own]

    def _of_rewrites(self, case: Case, seen: Signature | None) -> list[str]:
        """The optimiser's faults that need only ops which the case has, and whose rewrite it fails by."""
        optimizer, ops = self._executor.target.optimizer, {node.op_type for node in case.model().graph.node}
        names = []
        for failure in self._known.listed(GRAPH) if optimizer and len(ops) > 1 else ():
            # An error's message follows the rewrite's name, and each flaw is a detail of its own.
            first, *flaws = failure.detail or [""]
            rewrite, *message = first.removeprefix("after ").split(": ", 1)
            listed = replace(failure.signature(), detail=(*message, *flaws))
            needs = (
                {part for part in re.split("[:,]", text)[1:] if part[:1].isupper()} for text in failure.cases
            )
            is_alike = seen and is_same(listed, seen, one_case=False) and any(each <= ops for each in needs)
            if is_alike and optimizer and rewrite in optimizer.rewrites and failure.covers(*self._here):
                without = Examiner(
                    self._executor.with_options(optimizer.without((rewrite,))), self._context.oracle
                )
                names += [failure.fault] if without.alone(Step.of(case)).status is Status.PASS else []
        return list(dict.fromkeys(names))


def _failures(subject: Subject, found: Examination) -> Iterator[tuple[NodeName, Case, Result]]:
    """Of each bad node, or else of the whole model. Under capture, each op is a suspect."""
    verdict, mode = found.verdict
    if mode is Mode.CAPTURED:
        failed = next(result for result in found.captured if result.verdict is verdict)
        flat = subject.flat_run_of(Step.of(subject.case))
        for place in {node.op_type: place for place, node in enumerate(flat.nodes)}.values():
            yield flat.node_name(place), Piece(flat, [place]), failed
    elif not found.bad and (whole := next((c for c in found.diagnosis.colds if c.status.fails), None)):
        yield NodeName("", ""), whole.case, whole
    yield from ((b.node, b.result.case, b.result) for b in found.bad if b.result)


def _needs(failures: Sequence[known.Failure]) -> set[str]:
    """The kernels that all of a fault's cases run, and the traits that all have but their families lack."""
    ids = sorted({case_id for failure in failures for case_id in failure.cases}, key=len)[:_CASES_READ]
    return _common(map(_added_traits, ids)) | _common(failure.kernels for failure in failures)


@functools.cache
def _added_traits(case_id: str) -> set[str]:
    try:
        return _traits(catalogue.find(case_id)) - _traits(catalogue.find(case_id.partition(":")[0]))
    except BadCase:
        # ONNX's own tests have no base case.
        return set()


def _common(sets: Iterable[Collection[str]]) -> set[str]:
    each = list(map(set, sets))
    return set.intersection(*each) if each else set()


def _traits(case: Case) -> set[str]:
    """Its types, the inputs and outputs that it has, and the attributes that it sets to something."""
    traits = set(case.dtypes)
    for node in case.model().graph.node:
        traits.update(f"input {place}" for place, name in enumerate(node.input) if name)
        traits.update(f"output {place}" for place, name in enumerate(node.output) if name)
        traits.update(a.name for a in node.attribute if any([a.i, a.f, a.s, *a.ints, *a.floats]))
    return traits


def _shows(examiner: Examiner, fault: known.Fault) -> bool:
    if not fault.witness:
        return False
    witness = Trial.of(*(Step.parse(text, catalogue.find) for text in fault.witness))
    return any(r.index == len(witness.steps) - 1 and r.status.fails for r in examiner.results(witness))
