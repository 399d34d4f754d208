"""What a target registers, against what a run exercised on it."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import onnx

from gpuconform.core.errors import BadInput
from gpuconform.core.hashing import short_hash
from gpuconform.core.settings import Settings
from gpuconform.core.status import Status
from gpuconform.execution.workers import Workers
from gpuconform.store.files import Row, Store
from gpuconform.store.parts import Part
from gpuconform.store.scan import Scanner
from gpuconform.targets import registry
from gpuconform.targets.runtime import Op
from gpuconform_cases import catalogue
from gpuconform_cases.case import Case
from gpuconform_cases.errors import BadCase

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


def record(store: Store, parts: Sequence[Part]) -> Iterator[str]:
    """Write the coverage of each target of a run to the store, and describe it."""
    for target, part in {part.target: part for part in parts}.items():
        if part.selection.cases:
            raise BadInput(f"run {part.run_id} is of your own cases; coverage is of the catalogue")
        if (registered := _registered(target)) is None:
            yield f"{target} does not list its kernels"
            continue
        results = Scanner(store).rows("results", part.run_id, ["case_id", "status"], target=target)
        judged = {row["case_id"] for row in results if Status(row["status"]).is_judged}
        found = _rows(registered, _still_in_catalogue(sorted(judged)))
        origin = part.origin | {"shard": "1/1"}
        store.write("coverage", part.run_id, short_hash(target), [origin | row for row in found])
        yield from _describe(target, found)


def _still_in_catalogue(case_ids: Iterable[str]) -> Iterator[Case]:
    """A run may be older than the catalogue."""
    for case_id in case_ids:
        with contextlib.suppress(BadCase):
            yield catalogue.find(case_id)


def _registered(target: str) -> Mapping[Op, set[str]] | None:
    with contextlib.closing(Workers(Settings.step_timeout)) as workers:
        listed: Mapping[Op, set[str]] | None = workers.ask(registry.resolve(target), "kernels")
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
