"""A model's report as the object that `--json` prints."""

import dataclasses
import math
from typing import Any

from gpuconform.analysis.checking.gpus import OnGpu
from gpuconform.analysis.checking.report import ModelReport
from gpuconform.analysis.localising.records import BadNode, Rounding
from gpuconform.numerics.gaps import Gap
from gpuconform.report.check.wording import snippets_of

Json = dict[str, Any]


def as_json(report: ModelReport) -> Json:
    found, fix = report.found, report.fix
    verdict, mode = found.verdict
    decoding = _decoding(report)
    return {
        "status": verdict.status,
        "accepted": report.is_accepted,
        "bad_nodes": [bad.node.name for bad in report.bad],
        "cpu_nodes": [node.name for node in report.cpu_nodes],
        "workaround": report.options,
        "model": report.subject.case.id,
        "variant": report.subject.origin.variant,
        "bytes": report.subject.origin.nbytes,
        "target": report.target,
        "adapter": report.description.adapter,
        "mode": mode,
        "message": verdict.message,
        "blame": report.blame,
        "details": list(map(_bad_node, report.bad)),
        "webgpu_nodes": report.webgpu_nodes,
        "passing_release": report.passing_release,
        "workarounds_tried": list(map(str, report.search.tried)),
        "snippets": snippets_of(report),
        "known_faults": [
            {"node": m.node.name, "name": m.fault.finding_id, "link": m.fault.link, "certain": m.is_certain}
            for m in report.known
        ],
        "main_output": _gap(report, report.main_gap()),
        "from_f32": _gap(report, report.from_f32),
        "rounding": [_rounding(report, rounding) for rounding in found.diagnosis.rounding],
        "disputed_sets": [number for number, _ in report.disputed_outputs],
        "capture": found.capture.status if found.captured else None,
        "safe_under_capture": report.is_safe_under_capture,
        "decoding": decoding,
        "first_token_to_differ": decoding and decoding["first_to_differ"],
        "gpus": [_gpu(gpu) for gpu in found.gpus] or None,
        "fix": fix and dataclasses.asdict(fix) | {"path": fix.path and str(fix.path)},
        "findings": list(report.findings),
    }


def _bad_node(bad: BadNode) -> Json:
    cause = {"why": bad.why, "poisoned_by": bad.poisoner and bad.poisoner.name}
    return bad.node._asdict() | cause | {"status": bad.verdict.status, "message": bad.verdict.message}


def _gpu(gpu: OnGpu) -> Json:
    found = {
        "status": gpu.verdict.status,
        "bad_nodes": [bad.node.name for bad in gpu.bad],
        "hazards": gpu.hazards,
    }
    facts = {"name": gpu.pose.name, "other_kernels": gpu.other_kernels}
    return facts | (found if gpu.is_examined else dict.fromkeys(found))


def _gap(report: ModelReport, gap: Gap | None) -> Json | None:
    if gap is None:
        return None
    sizes = {"largest": gap.largest, "share": gap.share}
    return {
        "output": report.subject.case.outputs[gap.output],
        **{name: size if math.isfinite(size) else None for name, size in sizes.items()},
        "cosine": gap.cosine,
        "argmax_changes": gap.argmax_changes,
    }


def _rounding(report: ModelReport, rounding: Rounding) -> Json:
    flip = rounding.flip and rounding.flip.node.name
    return {"inputs": str(rounding.step), **(_gap(report, rounding.gap) or {}), "flip": flip}


def _decoding(report: ModelReport) -> Json | None:
    if (decoding := report.found.decoding) is None:
        return None
    first = decoding.first_to_differ and decoding.first_to_differ.number
    texts = report.texts and dataclasses.asdict(report.texts)
    return {"tokens": decoding.tokens, "first_to_differ": first, "texts": texts}
