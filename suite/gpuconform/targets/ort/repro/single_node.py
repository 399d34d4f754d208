"""A step whose model is one node, which is all that upstream's operator tests can hold."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from gpuconform.core.evidence import Evidence
from gpuconform.core.status import Status
from gpuconform.targets.steps import StoredStep, steps_of
from gpuconform_cases.case import Array

# A test is read by a reviewer.
_MOST_ELEMENTS, _MOST_STEPS = 4096, 4
ATTRIBUTE_KINDS = {
    AttributeProto.INT: "int",
    AttributeProto.INTS: "ints",
    AttributeProto.FLOAT: "float",
    AttributeProto.FLOATS: "floats",
    AttributeProto.STRING: "string",
    AttributeProto.STRINGS: "strings",
}


@dataclass(frozen=True)
class Operand:
    name: str
    values: Array
    is_constant: bool = False


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    values: list[int] | list[np.float32] | list[str]

    @property
    def is_list(self) -> bool:
        return self.kind.endswith("s")


@dataclass(frozen=True)
class NodeTest:
    name: str
    op: str
    domain: str
    opset: int
    attributes: list[Attribute]
    inputs: list[Operand | None]
    """None for an optional one that is left out."""
    outputs: list[Operand | None]

    @property
    def operands(self) -> list[Operand]:
        return list(filter(None, [*self.inputs, *self.outputs]))


def tests_of(evidence: Evidence) -> list[NodeTest]:
    """One for each step, or none if some step cannot be put so."""
    steps = steps_of(evidence)
    if not Status(evidence.status).fails or len(steps) > _MOST_STEPS:
        return []
    # Each test loads its own model, so none can show what a loaded one keeps between runs.
    if len({step.load.model for step in steps}) < len(steps) or any(step.load.resident for step in steps):
        return []
    tests = list(filter(None, map(_test_of, steps)))
    is_small = sum(x.values.size for test in tests for x in test.operands) <= _MOST_ELEMENTS
    return tests if len(tests) == len(steps) and is_small else []


def _test_of(step: StoredStep) -> NodeTest | None:
    model = onnx.load_model_from_string(step.source)
    if len(model.graph.node) != 1 or model.functions or step.answer is None:
        return None
    [node] = model.graph.node
    operands = {t.name: Operand(t.name, numpy_helper.to_array(t), True) for t in model.graph.initializer}
    operands |= {name: Operand(name, values) for name, values in step.feeds.items()}
    operands |= {y.name: Operand(y.name, due) for y, due in zip(model.graph.output, step.answer, strict=True)}
    names = [name for name in (*node.input, *node.output) if name]
    if sorted(names) != sorted(operands) or any(a.type not in ATTRIBUTE_KINDS for a in node.attribute):
        return None
    domain = "" if node.domain == "ai.onnx" else node.domain
    return NodeTest(
        step.name,
        node.op_type,
        domain,
        next(entry.version for entry in model.opset_import if entry.domain in (domain, node.domain)),
        list(map(_attribute, node.attribute)),
        list(map(operands.get, node.input)),
        list(map(operands.get, node.output)),
    )


def _attribute(proto: AttributeProto) -> Attribute:
    kind = ATTRIBUTE_KINDS[proto.type]
    if kind.startswith("int"):
        return Attribute(proto.name, kind, list(proto.ints) if kind == "ints" else [proto.i])
    if kind.startswith("float"):
        return Attribute(
            proto.name, kind, list(np.array(proto.floats if kind == "floats" else [proto.f], "f"))
        )
    texts = proto.strings if kind == "strings" else [proto.s]
    return Attribute(proto.name, kind, [text.decode(errors="replace") for text in texts])
