"""Turns results and findings into rows of the store."""

import difflib
import shlex
from collections.abc import Iterable, Sequence

from gpuconform import evidence
from gpuconform.errors import one_line
from gpuconform.expectations import KnownFault
from gpuconform.findings import COLLISION, Finding
from gpuconform.judge import Judge, Result
from gpuconform.settings import Settings
from gpuconform.store.files import Row
from gpuconform.targets.base import DEFAULT, Description, short_hash
from gpuconform.trial import Step

UNEXPECTED_PASS = "unexpected pass"


def result_row(result: Result, toggle: str, *, expected: bool) -> Row:
    verdict, shaders = result.verdict, result.outcome.shaders
    return {
        "trial_id": result.trial.id,
        "step": result.index,
        "case_id": result.case.id,
        "op": result.case.op,
        "mode": result.trial.mode.value,
        "toggle": toggle,
        "status": verdict.status.value,
        "expected": expected,
        "message": verdict.message,
        "error": verdict.error,
        "bound": verdict.bound,
        "error_ratio": verdict.error_ratio,
        "wrong_elements": verdict.wrong_elements,
        "open_elements": verdict.open_elements,
        "oracle": verdict.oracle,
        "seconds": result.outcome.seconds,
        "kernels": [shader.kernel for shader in shaders],
        "variants": [shader.variant for shader in shaders],
        "key_hashes": [shader.key and short_hash(shader.key) for shader in shaders],
        "shader_hashes": [short_hash(shader.source) for shader in shaders],
        "cpu_nodes": list(result.outcome.cpu_nodes),
    }


def finding_row(
    judge: Judge, finding: Finding, known: Sequence[KnownFault | None], found: Description
) -> Row:
    """`known` has what covers each of the finding's results."""
    cause, trigger = finding.cause, finding.trigger
    message = one_line(trigger.verdict.message)
    summary = f"{trigger.case.id}: {message}"
    row: Row = {}
    if cause.kind == COLLISION and finding.shaders:
        used, due = finding.shaders
        lines = difflib.unified_diff(
            due.source.splitlines(), used.source.splitlines(), "due", "used", lineterm="", n=1
        )
        row = {
            "key": used.key,
            "shader_used": used.source,
            "shader_due": due.source,
            "shader_diff": "\n".join(lines),
        }
        summary = f"{due.kernel} has one cache key for two shaders"
        summary += f", in cases that differ in {finding.parameter}" if finding.parameter else ""
    if cause.toggle:
        settings = ", ".join(f"{key}={value}" for key, value in judge.rig.toggle.options.items())
        summary += f" (only under {cause.toggle}{f': {settings}' if settings else ''})"
    covering = next(filter(None, known), None)
    new_first = sorted(zip(known, finding.results, strict=True), key=lambda pair: pair[0] is not None)
    return row | {
        "finding_id": cause.finding_id(judge.rig.target.kind),
        "kind": str(cause.kind),
        "op": cause.op,
        "summary": summary,
        "case_ids": list(dict.fromkeys(result.case.id for _, result in new_first)),
        "statuses": sorted({result.status.value for result in finding.results}),
        "expected": all(known),
        "reason": covering.reason if covering else "",
        "link": covering.link if covering else "",
        "mode": trigger.trial.mode.value,
        "toggle": judge.rig.toggle.name,
        "trigger": [str(step) for step in finding.steps],
        "message": message,
        "parameter": finding.parameter,
        "graph": evidence.graph_text(finding),
        "evidence": evidence.pack(judge, finding, found),
    }


def merged_findings(rows: Iterable[Row]) -> list[Row]:
    """One row for each fault, where several toggles or shards found it. The simplest trigger stands."""
    merged: dict[tuple[str, ...], Row] = {}
    for row in sorted(rows, key=_simplicity):
        first = merged.setdefault(
            (row["run_id"], row["target"], row["environment"], row["finding_id"]), dict(row)
        )
        first["expected"] = first["expected"] and row["expected"]
        first["reason"], first["link"] = first["reason"] or row["reason"], first["link"] or row["link"]
        for column in ("case_ids", "statuses"):
            first[column] = list(dict.fromkeys([*first[column], *row[column]]))
    return [row for _, row in sorted(merged.items())]


def _simplicity(row: Row) -> tuple[object, ...]:
    trigger = list(row["trigger"])
    toggled = row["toggle"] != DEFAULT, row["toggle"] == "combined"
    return toggled, len(trigger), len("".join(trigger)), trigger, row["toggle"]


def replay_command(settings: Settings, target: str, toggle: str, steps: Iterable[Step]) -> str:
    words = ["gpuconform", "run", "--target", target]
    words += [word for key, value in settings.options for word in ("--option", f"{key}={value}")]
    words += ["--toggle", toggle] * (toggle != DEFAULT)
    words += ["--subgroup-size", str(settings.subgroup_size)] * bool(settings.subgroup_size)
    words += ["--cases", str(settings.cases_folder)] * bool(settings.cases_folder)
    return shlex.join([*words, *(f"--replay={step}" for step in steps)])
