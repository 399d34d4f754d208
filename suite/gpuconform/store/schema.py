"""The store's format. A change that older files cannot be read under needs a new FORMAT and a migration."""

import pyarrow as pa

from gpuconform.core.status import Status

FORMAT = 1
RULES = 3
"""Raised when the same behaviour of a target gets another status or finding id, which `diff` has to know."""

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_TIME = pa.timestamp("us", tz="UTC")
_ORIGIN = dict.fromkeys(("run_id", "target", "environment", "shard"), _TEXT)

SCHEMAS = {
    "runs": pa.schema(
        {
            **_ORIGIN,
            "started_at": _TIME,
            "seconds": pa.float64(),
            "finished": pa.bool_(),
            "version": _TEXT,
            "build": _TEXT,
            "versions": _TEXT,
            "adapter": _TEXT,
            "driver": _TEXT,
            "subgroup_size": pa.int32(),
            "profile": _TEXT,
            "selection": _TEXT,
            "selected": _TEXT,
            "seed": pa.int64(),
            "rules": pa.int32(),
            "expectations": pa.bool_(),
            "baseline": _TEXT,
            **{status.value: pa.int64() for status in Status},
            "unexpected": pa.int64(),
        }
    ),
    "results": pa.schema(
        {
            **_ORIGIN,
            "trial_id": _TEXT,
            "step": pa.int32(),
            "case_id": _TEXT,
            "op": _TEXT,
            "mode": _TEXT,
            "toggle": _TEXT,
            "mixed": pa.bool_(),
            "status": _TEXT,
            "expected": pa.bool_(),
            "message": _TEXT,
            "finding_id": _TEXT,
            "signature": _TEXT,
            "triggers": _TEXT,
            "error": pa.float64(),
            "bound": pa.float64(),
            "error_ratio": pa.float64(),
            "wrong_elements": pa.int64(),
            "open_elements": pa.int64(),
            "oracle": _TEXT,
            "seconds": pa.float64(),
            "kernels": _TEXTS,
            "variants": _TEXTS,
            "key_hashes": _TEXTS,
            "shader_hashes": _TEXTS,
            "cpu_nodes": _TEXTS,
            "simulated": pa.bool_(),
            "ways_taken": _TEXTS,
            "ways_missed": _TEXTS,
        }
    ),
    "findings": pa.schema(
        {
            **_ORIGIN,
            "finding_id": _TEXT,
            "kind": _TEXT,
            "op": _TEXT,
            "summary": _TEXT,
            "signature": _TEXT,
            "blame": _TEXT,
            "case_ids": _TEXTS,
            "expected": pa.bool_(),
            "reason": _TEXT,
            "link": _TEXT,
            "differs": _TEXT,
            "mode": _TEXT,
            "toggle": _TEXT,
            "statuses": _TEXTS,
            "trigger": _TEXTS,
            "message": _TEXT,
            "replay": _TEXT,
            "parameter": _TEXT,
            "key": _TEXT,
            "shader_used": _TEXT,
            "shader_due": _TEXT,
            "shader_diff": _TEXT,
            "graph": _TEXT,
            "reference_status": _TEXT,
            "in_simulator": _TEXT,
            "stand_in": _TEXT,
            "hazard_shader": _TEXT,
            "hazard_lines": pa.list_(pa.int32()),
            "kernels": _TEXTS,
            "nearest_passing": _TEXT,
            "kernels_not_when_passing": _TEXTS,
            "shaders": pa.list_(pa.struct({"kernel": _TEXT, "source": _TEXT, "dispatches": _TEXTS})),
            "bad_nodes": _TEXTS,
            "workaround": _TEXT,
            "snippets": _TEXT,
            "passing_release": _TEXT,
            "evidence": pa.binary(),
        }
    ),
    "models": pa.schema(
        {
            **_ORIGIN,
            "model": _TEXT,
            "status": _TEXT,
            "summary": _TEXT,
            "report": _TEXT,
            "bad_nodes": _TEXTS,
            "snippets": _TEXT,
            "workaround": _TEXT,
            "passing_release": _TEXT,
        }
    ),
    "coverage": pa.schema(
        {
            **_ORIGIN,
            "domain": _TEXT,
            "op": _TEXT,
            "types": _TEXTS,
            "exercised_types": _TEXTS,
            "cases": pa.int64(),
        }
    ),
    "shader_coverage": pa.schema(
        {**_ORIGIN, "kernel": _TEXT, "reached": pa.int64(), "total": pa.int64(), "missed": _TEXTS}
    ),
    "kernel_changes": pa.schema(
        {
            **_ORIGIN,
            **dict.fromkeys(("kernel", "shader_before", "shader_after", "key_before", "key_after"), _TEXT),
            "case_ids": _TEXTS,
        }
    ),
    "mutants": pa.schema(
        {
            "run_id": _TEXT,
            "target": _TEXT,
            "started_at": _TIME,
            "mutant": _TEXT,
            "fault_class": _TEXT,
            "op": _TEXT,
            "outcome": _TEXT,
            "caught": pa.bool_(),
            "caught_by": _TEXT,
            "profile": _TEXT,
            "case_id": _TEXT,
            "status": _TEXT,
            "caught_by_node_tests": pa.bool_(),
            "explanation": _TEXT,
            "seconds": pa.float64(),
        }
    ),
}
