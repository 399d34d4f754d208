"""Says what the result of a graph means for a run. The graphs that it shrinks to are results of their own."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from onnx import defs

from gpuconform.analysis.assessor import Assessor
from gpuconform.analysis.graphs.attribution import Attributor, GraphFault
from gpuconform.core import signatures
from gpuconform.core.finding import Assessment, Blame, Cause, Signature, Symptom, Trigger
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Ending
from gpuconform.core.verdict import Result
from gpuconform_cases.graph import Node
from gpuconform_cases.graphs.case import GRAPH, GraphCase
from gpuconform_cases.values import DTYPES

_CONTROL_FLOW = {"If", "Loop", "Scan"}


@dataclass(frozen=True)
class GraphAssessor:
    of_cases: Assessor
    attributor: Attributor

    def assess(self, results: Sequence[Result]) -> list[Assessment]:
        return [assessment for result in results for assessment in self._assess(result)]

    def _assess(self, result: Result) -> list[Assessment]:
        if not isinstance(result.case, GraphCase) or not result.status.fails:
            return self.of_cases.assess([result])
        faults = list(self.attributor.faults(result.case)) or [self.attributor.after_others(result)]
        shrunk = list(map(self._of_fault, faults))
        worst = min(shrunk, key=lambda assessment: assessment.expected)
        return [replace(worst, result=result), *(a for a in shrunk if a.result is not result)]

    def _of_fault(self, fault: GraphFault) -> Assessment:
        """Known by any of its symptoms, or else new by the first."""
        known, toggles, result = self.of_cases.known, self.of_cases.toggles, fault.result
        symptoms = [_as_a_graph(fault), *([] if fault.is_optimizers else self._as_single_ops(fault))]
        matched = [(match, symptom) for symptom in symptoms if (match := known.match(symptom, toggles))]
        for match, symptom in sorted(matched, key=lambda pair: not pair[0].excuses):
            return Assessment(result, match.excuses, symptom, match.fault.cause, differs=match.differs)
        name = re.sub("[^A-Za-z0-9]+", "_", _culprit(fault))[:60]
        digest = short_hash(repr([self.of_cases.target_kind, symptoms[0].signature.to_json()]))[:8]
        blame = Blame.LIMIT if result.observation.ending is Ending.LIMIT else Blame.PROVIDER
        return Assessment(
            result,
            False,
            symptoms[0],
            Cause(f"{name}-{digest}", Blame.OPTIMIZER if fault.is_optimizers else blame),
        )

    def _as_single_ops(self, fault: GraphFault) -> Iterator[Symptom]:
        """A collision or an error as the catalogue would have seen it. Those need no case to be known by."""
        result, ops = fault.result, fault.case.sketch.op_types
        is_of_one_op = result.clash or fault.signature.has_message or len(ops) == 1
        seen = [replace(signatures.of(result), op=op) for op in ops if is_of_one_op]
        if not seen and not result.index:
            parts = (bad.result for bad in self.attributor.localise(result))
            seen = [signatures.of(part) for part in parts if part and part.clash]
        return (Symptom(fault.case.id, each, (Trigger(fault.case.id, each),)) for each in seen)


def _as_a_graph(fault: GraphFault) -> Symptom:
    """Its trigger names the graph's parts, from ops to kernels. A listed id may name some of them."""
    sketch, words = fault.case.sketch, fault.signature.words
    # Of several kernels, a message tells more than the ops that happen to be left around the one at fault.
    is_told = fault.signature.has_message and not fault.is_optimizers and len(sketch.nodes) > 1
    named = words if is_told else [": ".join([_culprit(fault), *words])]
    detail = (*named, *fault.signature.detail[len(words) :])
    signature = Signature(GRAPH, fault.signature.kind, detail=detail)
    given = (name for node in sketch.every_node() for name in (*node.attributes, *_optional_inputs(node)))
    dtypes = (DTYPES[tensor.dtype].name for tensor in sketch.tensors.values())
    kernels = (f"kernel={shader.kernel}" for shader in fault.result.observation.shaders)
    parts = sorted({*sketch.op_types, *dtypes, *given, *kernels})
    return Symptom(fault.case.id, signature, (Trigger(f"{GRAPH}/shrunk:{','.join(parts)}", signature),))


def _optional_inputs(node: Node) -> list[str]:
    """Those that a standard op is given, by their names in its schema."""
    formal = defs.get_schema(node.op).inputs if defs.has(node.op) else []
    given = (each for each, name in zip(formal, node.inputs, strict=False) if name)
    return [each.name for each in given if each.option == defs.OpSchema.FormalParameterOption.Optional]


def _culprit(fault: GraphFault) -> str:
    """The rewrite, or else the ops. Those on the CPU count as one, since they run no shader."""
    if fault.is_optimizers:
        return fault.cure
    on_cpu = {node.split()[0] for node in fault.result.observation.cpu_nodes} - _CONTROL_FLOW
    ops = {"CPU" if op in on_cpu else op for op in fault.case.sketch.op_types}
    # The node on the CPU may be one that a rewrite made.
    ops |= {"CPU"} if on_cpu and ops & _CONTROL_FLOW else set()
    if "CPU" in ops and ops & _CONTROL_FLOW:
        # It could lose neither, so the handover is at fault. The other ops only put a value on the device.
        return "+".join(sorted(ops & {"CPU", *_CONTROL_FLOW}))
    return f"after {fault.cure}" if fault.cure and len(ops) > 1 else "+".join(sorted(ops))
