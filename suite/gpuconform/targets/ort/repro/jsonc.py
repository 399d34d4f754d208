"""A finding as an operator test for `js/web/test/data/ops/`."""

import json
import re

import numpy as np

from gpuconform.core.evidence import Evidence
from gpuconform.targets.ort.repro import single_node, tolerance
from gpuconform.targets.ort.repro.single_node import Attribute, NodeTest, Operand

_TYPES = {"bool", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
# The runner's own for WebGPU, which a test cannot change.
_TOLERANCE = 1e-3
_LARGEST_EXACT = 1 << 53


def files(evidence: Evidence) -> dict[str, bytes]:
    tests = single_node.tests_of(evidence)
    allowed = [_TOLERANCE if y.dtype.kind == "f" else 0 for y in evidence.expected]
    is_judged_alike = tolerance.uniform(evidence) and tolerance.shows_under(evidence, allowed)
    if not (tests and is_judged_alike and all(map(_fits, tests))) or evidence.program.options:
        return {}
    text = json.dumps(list(map(_entry, tests)), indent=2)
    on_one_line = re.sub(r'(?<=": )\[\n([^\[\]{}]*)\]', lambda m: f"[{_unwrapped(m[1])}]", text)
    return {f"{re.sub('[^a-z0-9]', '', tests[-1].op.lower())}-regression.jsonc": f"{on_one_line}\n".encode()}


def _unwrapped(items: str) -> str:
    return " ".join(line.strip() for line in items.strip().splitlines())


def _fits(test: NodeTest) -> bool:
    """The runner gives a node every input and output up to its last, and JSON has no NaN."""
    floats = [x.values for x in test.operands] + [a.values for a in test.attributes if "float" in a.kind]
    return (
        None not in (*test.inputs, *test.outputs)
        and all(x.values.dtype.name in _TYPES for x in test.operands)
        and all(np.isfinite(values).all() for values in floats)
    )


def _entry(test: NodeTest) -> dict[str, object]:
    inputs, outputs = (list(map(_tensor, filter(None, side))) for side in (test.inputs, test.outputs))
    return {
        "name": test.name,
        "operator": test.op,
        "opset": {"domain": test.domain, "version": test.opset},
        "attributes": list(map(_attribute, test.attributes)),
        "cases": [{"name": test.name, "inputs": inputs, "outputs": outputs}],
    }


def _attribute(attribute: Attribute) -> dict[str, object]:
    values = [_value(value) if isinstance(value, np.generic) else value for value in attribute.values]
    return {
        "name": attribute.name,
        "data": values if attribute.is_list else values[0],
        "type": attribute.kind,
    }


def _tensor(operand: Operand) -> dict[str, object]:
    values = operand.values
    return {"data": list(map(_value, values.reshape(-1))), "dims": values.shape, "type": values.dtype.name}


def _value(value: np.generic) -> object:
    if value.dtype.kind == "f":
        return float(str(value))
    number = value.item()
    return str(number) if isinstance(number, int) and abs(number) > _LARGEST_EXACT else number
