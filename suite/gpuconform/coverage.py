"""What a target registers, against what a run exercised on it, and what the catalogue never varies."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import onnx

from gpuconform import targets
from gpuconform.errors import BadInput
from gpuconform.rig import Workers
from gpuconform.settings import Settings
from gpuconform.status import Status
from gpuconform.store.files import Row, Store
from gpuconform.targets.base import Target, Toggle, short_hash
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case

Op = tuple[str, str]
"""A domain and an op type."""

# The provider's copies of standard ops in its own layout.
_INTERNAL_DOMAIN = "com.ms.internal.nhwc"


class Use(NamedTuple):
    op: Op
    node: onnx.NodeProto
    types: set[str]


def uses_in(case: Case) -> Iterator[Use]:
    """Each node of the case's own op, since others may be fused away, with the types fed straight to it."""
    graph = case.model().graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.input}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == case.op and not case.must_reject:
            names = {
                onnx.TensorProto.DataType.Name(types[name]).lower() for name in node.input if name in types
            }
            yield Use((node.domain, node.op_type), node, names)


def record(store: Store, parts: Sequence[Row]) -> Iterator[str]:
    """Write the coverage of each target of a run to the store, and describe it."""
    for target, part in {part["target"]: part for part in parts}.items():
        if part["selection"].startswith("cases"):
            raise BadInput(f"run {part['run_id']} is of your own cases; coverage is of the catalogue")
        if (registered := _registered(targets.resolve(target))) is None:
            yield f"{target} does not list its kernels"
            continue
        results = store.rows("results", part["run_id"], ["case_id", "status"], target=target)
        judged = {row["case_id"] for row in results if Status(row["status"]).is_judged}
        found = _rows(registered, map(catalogue.find, sorted(judged)))
        origin = {name: part[name] for name in ("run_id", "target", "environment")} | {"shard": "1/1"}
        store.write("coverage", part["run_id"], short_hash(target), [origin | row for row in found])
        yield from _describe(target, found)


def _registered(target: Target) -> Mapping[Op, set[str]] | None:
    if not target.lists_kernels:
        return None
    with contextlib.closing(Workers(Settings.step_timeout)) as workers:
        listed: Mapping[Op, set[str]] = workers.of(target, Toggle()).call("kernels", timeout=workers.timeout)
    return listed


def _describe(target: str, found: Sequence[Row]) -> Iterator[str]:
    def name(row: Row) -> str:
        return f"{row['domain']}.{row['op']}".lstrip(".")

    untested = [name(row) for row in found if not row["cases"]]
    yield f"{target}: {len(found) - len(untested)} of {len(found)} registered ops were judged on WebGPU"
    yield f"  untested ops: {', '.join(untested) or 'none'}"
    for row in found:
        if row["cases"] and (missing := sorted(set(row["types"]) - set(row["exercised_types"]))):
            yield f"  untested types of {name(row)}: {', '.join(missing)}"


def _rows(registered: Mapping[Op, set[str]], judged: Iterable[Case]) -> list[Row]:
    counts: Counter[Op] = Counter()
    types: defaultdict[Op, set[str]] = defaultdict(set)
    for case in judged:
        uses = list(uses_in(case))
        for use in uses:
            types[use.op] |= use.types
        counts.update({use.op for use in uses})
    return [
        {
            "domain": op[0],
            "op": op[1],
            "types": sorted(offered),
            "exercised_types": sorted(types[op] & offered),
            "cases": counts[op],
        }
        for op, offered in sorted(registered.items())
        if op[0] != _INTERNAL_DOMAIN
    ]


def unvaried(cases: Iterable[Case]) -> dict[Op, list[str]]:
    """For each op, the attributes and optional inputs and outputs in which no two cases differ."""
    nodes: defaultdict[Op, list[onnx.NodeProto]] = defaultdict(list)
    opsets: Counter[tuple[Op, int]] = Counter()
    for case in cases:
        versions = {entry.domain: entry.version for entry in case.model().opset_import}
        for use in uses_in(case):
            nodes[use.op].append(use.node)
            opsets[use.op, versions[use.op[0]]] += 1
    gaps = {}
    for op, seen in nodes.items():
        schema = _schema(op, max((key for key in opsets if key[0] == op), key=opsets.__getitem__)[1])
        gaps[op] = [name for name, values in _values_seen(schema, seen) if len(values) < 2]
    return {op: names for op, names in gaps.items() if names}


def _values_seen(schema: Any, nodes: list[onnx.NodeProto]) -> Iterator[tuple[str, set[object]]]:
    for name in sorted(schema.attributes):
        given = (next((a for a in node.attribute if a.name == name), None) for node in nodes)
        yield name, {attribute and attribute.SerializeToString() for attribute in given}
    for role in ("input", "output"):
        for place, formal in enumerate(getattr(schema, f"{role}s")):
            if formal.option.name == "Optional":
                yield f"{role} {formal.name}", {any(getattr(node, role)[place : place + 1]) for node in nodes}


def _schema(op: Op, opset: int) -> Any:
    """From onnxruntime for a contrib op, which ONNX does not know."""
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

    domain, name = op
    if onnx.defs.has(name, opset, domain):
        return onnx.defs.get_schema(name, opset, domain)
    return next(schema for schema in get_all_operator_schema() if (schema.domain, schema.name) == op)
