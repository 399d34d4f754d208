"""A finding as a C++ test for `onnxruntime/test/providers/webgpu/`."""

import re
import textwrap
from collections.abc import Iterator

import numpy as np
from onnx import numpy_helper

from gpuconform.core.evidence import Evidence
from gpuconform.targets.ort.options import OPTIMIZATION
from gpuconform.targets.ort.repro import single_node, tolerance
from gpuconform.targets.ort.repro.single_node import Attribute, NodeTest, Operand
from gpuconform.targets.ort.repro.templates import cpp_string, render
from gpuconform_cases.case import Array

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {name: f"{name}_t" for name in _INTEGERS} | {
    "bool": "bool",
    "float16": "MLFloat16",
    "float32": "float",
    "float64": "double",
    "int4": "Int4x2",
    "uint4": "UInt4x2",
}
_ATTRIBUTE_TYPES = {"int": "int64_t", "float": "float", "string": "std::string"}
_DOMAINS = {"": "kOnnxDomain", "com.microsoft": "kMSDomain"}
_LEVELS = {"none": "Default", "basic": "Level1", "extended": "Level2", "all": "MaxLevel"}
_NOT_FINITE = {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"}
_WIDTH = 120


def files(evidence: Evidence) -> dict[str, bytes]:
    tests, tolerances = single_node.tests_of(evidence), tolerance.uniform(evidence)
    has_its_types = all(x.values.dtype.name in _TYPES for test in tests for x in test.operands)
    if not (tests and tolerances and has_its_types and all(test.domain in _DOMAINS for test in tests)):
        return {}
    options, name = dict(evidence.program.options), re.sub("[^A-Za-z0-9]", "", tests[-1].op)
    text = render(
        "op_tester.cc.jinja",
        name=name,
        level=_LEVELS[options.pop(OPTIMIZATION, "all")],
        options=options,
        is_contrib=any(test.domain for test in tests),
        steps=[(t.name, list(_statements(t, tolerances if t is tests[-1] else None))) for t in tests],
    )
    return {f"{name.lower()}_regression_test.cc": text.encode()}


def _statements(test: NodeTest, tolerances: list[float] | None) -> Iterator[str]:
    """Without tolerances its outputs are not checked."""
    unchecked = "" if tolerances else ", /*verify_output=*/false"
    yield f"OpTester test({cpp_string(test.op)}, {test.opset}, {_DOMAINS[test.domain]}{unchecked});"
    yield from map(_attribute, test.attributes)
    for x in test.inputs:
        yield _add("Input", x) if x else "test.AddOptionalInputEdge<float>();"
    for y in test.outputs:
        yield _add("Output", y) if y else "test.AddOptionalOutputEdge<float>();"
    for y, allowed in zip(filter(None, test.outputs), tolerances or [], strict=False):
        if allowed or y.values.dtype.kind == "f":
            yield f"test.SetOutputAbsErr({cpp_string(y.name)}, {_float(np.float32(allowed))});"
            yield f"test.SetOutputRelErr({cpp_string(y.name)}, 0.0f);"


def _attribute(attribute: Attribute) -> str:
    kind = _ATTRIBUTE_TYPES[attribute.kind.removesuffix("s")]
    values = (cpp_string(v) if isinstance(v, str) else _number(np.array([v])[0]) for v in attribute.values)
    holder = f"std::vector<{kind}>" if attribute.is_list else kind
    return f"test.AddAttribute({cpp_string(attribute.name)}, {holder}{{{', '.join(values)}}});"


def _add(role: str, operand: Operand) -> str:
    kind, shape = _TYPES[operand.values.dtype.name], ", ".join(map(str, operand.values.shape))
    # Bare braces are ambiguous among the overloads where they hold nothing, or a lone zero.
    holder = "std::initializer_list<bool>" if kind == "bool" else f"std::vector<{kind}>"
    values = f"{holder}{{{', '.join(_elements(operand.values))}}}"
    constant = ", /*is_initializer=*/true" if operand.is_constant else ""
    call = f"test.Add{role}<{kind}>({cpp_string(operand.name)}, std::vector<int64_t>{{{shape}}},"
    indent = " " * 8
    rest = textwrap.fill(f"{values}{constant});", _WIDTH, initial_indent=indent, subsequent_indent=indent)
    return f"{call} {rest.strip()}" if len(call) + len(rest) < _WIDTH else f"{call}\n{rest}"


def _elements(values: Array) -> list[str]:
    if values.dtype.name in ("int4", "uint4"):
        packed = numpy_helper.from_array(values).raw_data
        return [f"{_TYPES[values.dtype.name]}(std::byte{{{byte:#04x}}})" for byte in packed]
    return [_number(value) for value in values.reshape(-1)]


def _number(value: np.generic) -> str:
    if value.dtype.kind == "f":
        return f"MLFloat16({_float(value)})" if value.dtype == np.float16 else _float(value)
    if value.dtype == np.int64 and value == np.iinfo(np.int64).min:
        return "std::numeric_limits<int64_t>::min()"
    return f"{value}u" if value.dtype == np.uint64 else str(value).lower()


def _float(value: np.generic) -> str:
    text = str(value)
    return _NOT_FINITE.get(text, text if value.dtype == np.float64 else f"{text}f")
