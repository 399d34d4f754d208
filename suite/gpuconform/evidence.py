"""Packs what a finding needs to be reproduced: each step as a case folder, in one zip archive."""

import io
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform.findings import Finding
from gpuconform.judge import Judge
from gpuconform.status import Status
from gpuconform.targets import native
from gpuconform.targets.base import Description
from gpuconform.verdicts.compare import compare
from gpuconform_cases.case import Array

# Larger evidence is not stored; the finding's replay command still shows the fault.
MAX_BYTES = 96 << 20
_GRAPH_TEXT_LIMIT = 20_000


def pack(judge: Judge, finding: Finding, found: Description) -> bytes | None:
    """`step_N/` for each step. The last also has the victim's `output_K`, `bound_K` and `actual_K`,
    and `second_K` if numpy confirms the oracle.
    """
    trigger, rig = finding.trigger, judge.rig
    victim = trigger.step.only(trigger.case)
    files: dict[str, bytes] = {}
    for number, step in enumerate(finding.steps):
        source = step.source()
        if isinstance(source, Path):
            return None
        files[f"step_{number}/model.onnx"] = source
        data_set = f"step_{number}/test_data_set_0"
        feeds = step.feeds()
        files |= _tensors(f"{data_set}/input", list(feeds.values()), list(feeds))
    expected = None if trigger.case.must_reject else judge.truth(victim).answer.outputs
    oracle = judge.truth(victim).answer.source if expected else ""
    bounds = judge.truth(victim).bounds(rig.target.wide_sums) if expected else ""
    if (
        trigger.status is Status.STATE_DEPENDENT
        and trigger.outcome.outputs
        and not trigger.verdict.wrong_elements
    ):
        # Within its bounds, so the fault is that it differs from the cold result at all.
        expected, bounds = judge.cold(victim).outcome.outputs, ""
    confirmed = False
    if expected:
        allowed = [np.zeros(())] * len(expected) if isinstance(bounds, str) else bounds
        files |= _tensors(f"{data_set}/output", expected) | _tensors(f"{data_set}/bound", allowed)
        second = judge.truth(victim).second_opinion if oracle != "numpy" else None
        if second and compare(second, expected, allowed).status is Status.PASS:
            files, confirmed = files | _tensors(f"{data_set}/second", second), True
    files |= _tensors(f"{data_set}/actual", trigger.outcome.outputs or [])
    before = trigger.step.cases[: trigger.step.cases.index(trigger.case)]
    manifest = {
        "steps": [{"name": str(step), "slot": step.slot} for step in finding.steps],
        "first_output": sum(len(case.model().graph.output) for case in before),
        "must_reject": trigger.case.must_reject,
        "status": trigger.status,
        "oracle": oracle,
        "second_opinion": confirmed,
        "adapter": found.adapter,
        "versions": dict(found.versions),
        "options": dict(rig.toggle.options),
        "environment": native.subgroup_environment(found.subgroup_size) | dict(rig.toggle.environment)
        if found.subgroup_size and native.LAVAPIPE in found.capabilities
        else {},
    }
    files["trial.json"] = json.dumps(manifest, indent=2).encode()
    if sum(map(len, files.values())) > MAX_BYTES:
        return None
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in files.items():
            packed.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _tensors(stem: str, arrays: Sequence[Array], names: Sequence[str] = ()) -> dict[str, bytes]:
    tensors = (
        numpy_helper.from_array(np.asarray(x), names[n] if names else None) for n, x in enumerate(arrays)
    )
    return {f"{stem}_{n}.pb": tensor.SerializeToString() for n, tensor in enumerate(tensors)}


def graph_text(finding: Finding) -> str:
    """The victim's graph, without the values of large constants."""
    graph = finding.trigger.case.model().graph
    for tensor in [tensor for tensor in graph.initializer if np.prod(tensor.dims) > 16]:
        graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        graph.initializer.remove(tensor)
    return onnx.printer.to_text(graph)[:_GRAPH_TEXT_LIMIT]
