"""Writes small made-up runs into a store."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import onnx

from gpuconform.core.evidence import Evidence
from gpuconform.core.finding import Signature
from gpuconform.core.program import Load, Program, Put, Read, Run
from gpuconform.core.selection import Selection
from gpuconform.core.status import Status
from gpuconform.store.evidence import pack
from gpuconform.store.files import origin_name
from gpuconform.store.schema import RULES

FIRST_NIGHT = datetime(2025, 3, 1, 2, tzinfo=UTC)
SMALL, WIDE = "DequantizeLinear/plain:shape=7", "DequantizeLinear/plain:shape=8"


def verdict(case_id, status="pass", mode="cold", **more):
    return {
        "trial_id": f"{case_id} {mode}",
        "step": 0,
        "case_id": case_id,
        "op": case_id.partition("/")[0],
        "mode": mode,
        "toggle": "default",
        "mixed": False,
        "status": status,
        "expected": not Status(status).fails,
        "message": "" if status == "pass" else f"it gives {status}",
        "error_ratio": 0.0,
        "seconds": 0.01,
    } | more


def signature(flaw="value", size=1.0):
    return Signature("Add", "mismatch", detail=(f"output 0: {flaw}",), sizes=(size,)).to_json()


def finding(finding_id, *case_ids, **more):
    return {
        "finding_id": finding_id,
        "kind": "mismatch",
        "blame": "provider",
        "op": case_ids[0].partition("/")[0],
        "summary": f"{case_ids[0]} is wrong",
        "case_ids": case_ids,
        "statuses": ["mismatch"],
        "expected": False,
        "mode": "cold",
        "toggle": "default",
        "trigger": case_ids[:1],
        "message": "it is wrong",
        "replay": "gpuconform run",
    } | more


def evidence(steps, expected, actual):
    model = onnx.parser.parse_model("g (double[N] x) => (double[N] y) { y = Neg(x) }").SerializeToString()
    instructions = [
        instruction
        for step in steps
        for instruction in (
            Put("x", -expected),
            Load(step, model),
            Run(step, {"x": "x"}, {"y": "y"}),
            Read(("y",), step),
        )
    ]
    facts = {"status": "mismatch", "must_reject": False, "first_output": 0, "oracle": "cpu", "adapter": "cpu"}
    tensors = {"expected": [expected], "bounds": [np.zeros(())], "second_opinion": [], "actual": [actual]}
    return pack(Evidence(Program({}, tuple(instructions)), **facts, **tensors, versions={}, environment={}))


def collision(**more):
    """WIDE is wrong in its last six elements after SMALL."""
    columns = {
        "kind": "collision",
        "statuses": ["state_dependent"],
        "trigger": [SMALL, WIDE],
        "parameter": "shape",
        "key": "DequantizeLinear:1",
        "shader_due": "fn main() {\n  let x: vec4<f32> = load();\n}",
        "shader_used": "fn main() {\n  let x: f32 = load();\n}",
        "evidence": evidence([SMALL, WIDE], np.arange(8.0), np.array([0.0, 1, 0, 0, 0, 0, 0, 0])),
    }
    return finding("DequantizeLinear-1", WIDE, **columns | more)


def add_run(store, run_id, verdicts, findings=(), *, night, target="ort@0.5.0", shard="1/1", **more):
    origin = {
        "run_id": run_id,
        "target": target,
        "environment": more.pop("environment", "cpu"),
        "shard": shard,
    }
    selection = more.pop("selection", Selection())
    counts = Counter(row["status"] for row in verdicts)
    run = {
        "started_at": FIRST_NIGHT + timedelta(days=night),
        "seconds": 60.0,
        "finished": True,
        "version": target.partition("@")[2],
        "adapter": "cpu",
        "profile": "full",
        "selection": str(selection),
        "selected": selection.to_json(),
        "rules": RULES,
        "expectations": True,
        "unexpected": sum(not row["expected"] for row in verdicts),
    }
    store.create()
    name = origin_name(origin)
    run |= {status.value: counts[status] for status in Status} | more
    for dataset, rows in {"results": verdicts, "findings": findings, "runs": [run]}.items():
        piece = f"{name}/0" if dataset == "results" else name
        store.write(dataset, run_id, piece, [origin | row for row in rows])


def add_fixed_collision(store):
    """Run `old` has the collision, in a pair that the hunt made. Run `new` has no cause to make it."""
    cold = [verdict(SMALL), verdict(WIDE)]
    hunted = [verdict(SMALL, mode="paired"), verdict(WIDE, "state_dependent", "paired")]
    add_run(store, "old", cold + hunted, [collision()], night=0, target="ort@0.4.0")
    add_run(store, "new", cold, night=1)
