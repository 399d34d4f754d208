"""All that `check` found out about a model on one target, and the same as JSON."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuconform.analysis.checking.examination import Examination
from gpuconform.analysis.checking.fixing import Fix
from gpuconform.analysis.checking.known_faults import Match
from gpuconform.analysis.checking.workaround import Workaround
from gpuconform.analysis.localising.records import BadNode, Rounding, Why
from gpuconform.core.finding import Blame
from gpuconform.core.status import Status
from gpuconform.models.subject import Subject
from gpuconform.oracle.flat_run import ADDED, NodeName
from gpuconform.targets.ort.options import OPTIMIZATION


@dataclass(frozen=True)
class ModelReport:
    subject: Subject
    target: str
    found: Examination
    webgpu_nodes: int | None
    workaround: Workaround | None = None
    known: Sequence[Match] = ()
    fix: Fix | None = None
    findings: Sequence[str] = ()

    @property
    def status(self) -> Status:
        return self.found.status

    @property
    def bad(self) -> list[BadNode]:
        return self.found.diagnosis.bad

    @property
    def options(self) -> dict[str, str] | None:
        """Those under which the model passes on this target."""
        return dict(self.workaround.options) if self.workaround and self.workaround.options else None

    @property
    def cpu_nodes(self) -> list[NodeName]:
        labels = (label for cold in self.found.diagnosis.colds for label in cold.observation.cpu_nodes)
        nodes = (NodeName(*label.partition(" ")[::2]) for label in dict.fromkeys(labels))
        return [node for node in nodes if not node.name.startswith(ADDED)]

    @property
    def blame(self) -> Blame | None:
        if not self.status.fails:
            return None
        if self.bad and all(bad.why.blame is Blame.MODEL for bad in self.bad):
            return Blame.MODEL
        is_one_kernel = any(bad.why in (Why.ALONE, Why.POISONED) for bad in self.bad)
        is_a_rewrite = list(self.options or ()) == [OPTIMIZATION] and not is_one_kernel
        return Blame.OPTIMIZER if is_a_rewrite else Blame.PROVIDER

    @property
    def is_safe_under_capture(self) -> bool | None:
        status = self.found.capture.status
        return status is Status.PASS if status.is_judged else None


def as_json(report: ModelReport) -> dict[str, Any]:
    found, workaround, decoding = report.found, report.workaround, report.found.decoding
    verdict, mode = found.verdict
    return {
        "status": verdict.status,
        "bad_nodes": [bad.node.name for bad in report.bad],
        "cpu_nodes": [node.name for node in report.cpu_nodes],
        "workaround": report.options,
        "model": report.subject.case.id,
        "target": report.target,
        "mode": mode,
        "message": verdict.message,
        "blame": report.blame,
        "details": list(map(_bad_node, report.bad)),
        "webgpu_nodes": report.webgpu_nodes,
        "passing_release": workaround.target if workaround and not workaround.options else None,
        "known_faults": [
            {"node": m.node.name, "name": m.fault.finding_id, "link": m.fault.link, "certain": m.is_certain}
            for m in report.known
        ],
        "rounding": list(map(_rounding, found.diagnosis.rounding)),
        "safe_under_capture": report.is_safe_under_capture,
        "first_token_to_differ": decoding and decoding.first_to_differ and decoding.first_to_differ.number,
        "fix": report.fix
        and dataclasses.asdict(report.fix) | {"path": report.fix.path and str(report.fix.path)},
        "findings": list(report.findings),
    }


def _bad_node(bad: BadNode) -> dict[str, Any]:
    cause = {"why": bad.why, "poisoned_by": bad.poisoner and bad.poisoner.name}
    return bad.node._asdict() | cause | {"status": bad.verdict.status, "message": bad.verdict.message}


def _rounding(rounding: Rounding) -> dict[str, Any]:
    gap = rounding.gap
    return {
        "inputs": str(rounding.step),
        "largest": gap.largest if math.isfinite(gap.largest) else None,
        "cosine": gap.cosine,
        "argmax_changes": gap.argmax_changes,
        "flip": rounding.flip and rounding.flip.node.name,
    }
