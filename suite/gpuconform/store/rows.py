"""Turns results and findings into rows of the store."""

import difflib
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import onnx

from gpuconform.core.configuration import Toggle
from gpuconform.core.errors import one_line
from gpuconform.core.finding import Assessment, Finding
from gpuconform.core.hashing import short_hash
from gpuconform.core.observation import Observation
from gpuconform.core.status import Status
from gpuconform.core.trace import Dispatch
from gpuconform.store.files import Row

_DISPATCHES_KEPT = 64
_GRAPH_TEXT_LIMIT = 20_000
_CONSTANT_ELEMENTS_SHOWN = 16


def result_row(assessment: Assessment) -> Row:
    result, symptom, fixed = assessment.result, assessment.symptom, assessment.fixes
    verdict, seen, cause = result.verdict, result.observation, assessment.cause or fixed
    ways = seen.simulation.ways if seen.simulation else {}
    return {
        "trial_id": result.trial.id,
        "step": result.index,
        "case_id": result.case.id,
        "op": result.case.op,
        "mode": result.trial.mode.value,
        "status": verdict.status.value,
        "expected": assessment.expected,
        "message": f"unexpected pass: {fixed.reason}" if fixed else verdict.message,
        "finding_id": cause and cause.finding_id,
        "signature": symptom and symptom.signature.to_json(),
        "triggers": symptom and symptom.triggers_json,
        "error": verdict.error,
        "bound": verdict.bound,
        "error_ratio": verdict.error_ratio,
        "wrong_elements": verdict.wrong_elements,
        "open_elements": verdict.open_elements,
        "oracle": verdict.oracle,
        "seconds": seen.seconds,
        "kernels": [shader.kernel for shader in seen.shaders],
        "variants": [shader.variant for shader in seen.shaders],
        "key_hashes": [shader.key and short_hash(shader.key) for shader in seen.shaders],
        "shader_hashes": [short_hash(shader.source) for shader in seen.shaders],
        "cpu_nodes": list(seen.cpu_nodes),
        "simulated": seen.is_simulated,
        "ways_taken": sorted(way for way in ways if ways[way]),
        "ways_missed": sorted(way for way in ways if not ways[way]),
    }


def finding_row(finding: Finding, toggle: Toggle) -> Row:
    cause, signature, smallest = finding.cause, finding.signature, finding.smallest
    message = one_line(smallest.verdict.message)
    row: Row = {
        "finding_id": cause.finding_id,
        "kind": Status.FLAKY.value if smallest.status is Status.FLAKY else signature.kind,
        "op": signature.op,
        "summary": f"{smallest.case.id}: {message}",
        "signature": signature.to_json(),
        "blame": cause.blame.value,
        **membership(finding.members),
        "reason": cause.reason,
        "link": cause.link,
        "mode": smallest.trial.mode.value,
        "toggle": toggle.name,
        "trigger": list(map(str, smallest.steps)),
        "message": message,
        "parameter": finding.parameter,
        "graph": graph_text(smallest.case.model().graph),
        "reference_status": finding.reference_status,
        "in_simulator": finding.in_simulator,
        "stand_in": _stand_in(toggle, smallest.observation),
        **_kernels(finding),
    }
    if smallest.clash:
        used, due = smallest.clash
        sources = due.source.splitlines(), used.source.splitlines()
        differing = f", in cases that differ in {finding.parameter}" if finding.parameter else ""
        row |= {
            "summary": f"{due.kernel} has one cache key for two shaders{differing}",
            "key": used.key,
            "shader_used": used.source,
            "shader_due": due.source,
            "shader_diff": "\n".join(difflib.unified_diff(*sources, "due", "used", lineterm="", n=1)),
        }
    if hazards := smallest.observation.hazards:
        lines = sorted({hazard.line for hazard in hazards if hazard.source == hazards[0].source})
        row |= {"hazard_shader": hazards[0].source, "hazard_lines": lines}
    if signature.needs:
        options = ", ".join(f"{key}={value}" for key, value in toggle.options.items())
        row["summary"] += f" (only under {': '.join(filter(None, [signature.needs, options]))})"
    return row


def _stand_in(toggle: Toggle, seen: Observation) -> str:
    """Says that a result is not the adapter's own, so that nobody takes it for one from real hardware."""
    posed = [f"with the kernels for {toggle.pose.stands_for}, and not on such a GPU"] if toggle.pose else []
    lowered = [toggle.lowers.effect] if toggle.lowers else []
    return ", ".join(["in the simulator"] * seen.is_simulated + posed + lowered)


def _kernels(finding: Finding) -> Row:
    shaders, passing = finding.smallest.observation.shaders, finding.nearest_passing
    ran = list(dict.fromkeys(shader.kernel for shader in shaders))
    ran_when_passing = {shader.kernel for shader in passing.observation.shaders} if passing else set(ran)
    launches = defaultdict(list)
    for dispatch in finding.dispatches[:_DISPATCHES_KEPT]:
        launches[dispatch.shader.source.strip()].append(_launch_text(dispatch))
    return {
        "kernels": ran,
        "nearest_passing": passing.case.id if passing else "",
        "kernels_not_when_passing": [kernel for kernel in ran if kernel not in ran_when_passing],
        "shaders": [
            {"kernel": shader.kernel, "source": shader.source, "dispatches": launches[shader.source.strip()]}
            for shader in shaders[:_DISPATCHES_KEPT]
        ],
    }


def _launch_text(dispatch: Dispatch) -> str:
    words = np.frombuffer(dispatch.uniforms, "<u4", len(dispatch.uniforms) // 4).tolist()
    return (
        f"workgroups {list(dispatch.grid) or 'from a buffer'}; overrides {dict(dispatch.overrides)}; "
        f"bytes in each binding {list(dispatch.bindings)}; uniforms as u32 {words}"
    )


def membership(members: Sequence[Assessment]) -> Row:
    return {
        "case_ids": list(dict.fromkeys(member.result.case.id for member in members)),
        "statuses": sorted({member.result.status.value for member in members}),
        "expected": all(member.expected for member in members),
        "differs": next((member.differs for member in members if not member.expected), ""),
    }


def graph_text(graph: onnx.GraphProto) -> str:
    """Without the values of large constants, which it takes out of `graph`."""
    for tensor in [t for t in graph.initializer if math.prod(t.dims) > _CONSTANT_ELEMENTS_SHOWN]:
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    return onnx.printer.to_text(graph)[:_GRAPH_TEXT_LIMIT]
