"""What a target registers, against what a run exercised on it."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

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
from gpuconform_cases.errors import BadCase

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
        found = _rows(registered, _still_in_catalogue(sorted(judged)))
        origin = {name: part[name] for name in ("run_id", "target", "environment")} | {"shard": "1/1"}
        store.write("coverage", part["run_id"], short_hash(target), [origin | row for row in found])
        yield from _describe(target, found)


def _still_in_catalogue(case_ids: Iterable[str]) -> Iterator[Case]:
    """A run may be older than the catalogue."""
    for case_id in case_ids:
        with contextlib.suppress(BadCase):
            yield catalogue.find(case_id)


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
