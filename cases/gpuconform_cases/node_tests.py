"""ONNX's own node tests, as one more source of cases."""

import contextlib
import functools
import pickle
import warnings
import zlib
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import onnx
import platformdirs
from filelock import FileLock
from onnx import helper, numpy_helper

from gpuconform_cases.case import Array, Case, Feeds
from gpuconform_cases.errors import BadCase
from gpuconform_cases.values import DTYPES

FAMILY = "onnx"

_PLAIN_TYPES = {helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES.values() if dtype.kind != "V"}


class _Test(NamedTuple):
    name: str
    model: bytes
    inputs: list[Array]
    outputs: list[Array]


class NodeTest(Case):
    is_base = False
    in_catalogue = True
    draws = 1

    def __init__(self, op: str, test: _Test, opset: int) -> None:
        self.op, self.family, self.changes = op, f"{op}/{FAMILY}", {"test": test.name}
        self.id = f"{self.family}:test={test.name}"
        self._test, self._opset = test, opset

    def model(self) -> onnx.ModelProto:
        model = onnx.load_model_from_string(self._test.model)
        if self._can_restamp:
            model.opset_import[0].version = self._opset
        # The tests carry ONNX's newest IR version, which no released runtime may know yet.
        model.ir_version = max(4, helper.find_min_ir_version_for(model.opset_import))
        return model

    @functools.cached_property
    def _can_restamp(self) -> bool:
        """Whether the older schema has every attribute, input and type that the test uses, unchanged."""
        model = onnx.load_model_from_string(self._test.model)
        [node], stamp = model.graph.node, model.opset_import[0]
        if node.domain or stamp.version <= self._opset or not onnx.defs.has(self.op, self._opset):
            return False
        own, older = (
            onnx.defs.get_schema(self.op, opset).attributes for opset in (stamp.version, self._opset)
        )
        if any(name not in own or own[name].default_value != older[name].default_value for name in older):
            return False
        stamp.version = self._opset
        try:
            onnx.checker.check_model(model, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
            return False
        return True

    def feeds(self, draw: int) -> Feeds:
        return dict(zip((value.name for value in self.model().graph.input), self._test.inputs, strict=True))

    def expected(self, draw: int) -> list[Array] | None:
        return self._test.outputs

    @property
    def elements(self) -> int:
        return sum(values.size for values in self._test.inputs)

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(values.dtype.name for values in self._test.inputs)


def cases_of(op: str, opset: int) -> list[NodeTest]:
    """The tests of one op, restamped to `opset` where that keeps their meaning."""
    return [NodeTest(op, test, opset) for test in _by_op().get(op, [])]


def find(op: str, opset: int, changes: str) -> NodeTest:
    tests = {f"test={test.changes['test']}": test for test in cases_of(op, opset)}
    if changes not in tests:
        raise BadCase(f"{op}/{FAMILY} has no {changes!r}; choose from {', '.join(tests) or 'none'}")
    return tests[changes]


@functools.cache
def _by_op() -> dict[str, list[_Test]]:
    by_op = defaultdict(list)
    for test in map(_Test._make, pickle.loads(_kept())):
        model = onnx.load_model_from_string(test.model)
        if _is_usable(model):
            by_op[model.graph.node[0].op_type].append(test)
    return by_op


def _kept() -> bytes:
    """Building the tests takes seconds, which every worker would pay, so they are kept on disk."""
    folder = platformdirs.user_cache_path("gpuconform", ensure_exists=True)
    path = folder / f"node-tests-{onnx.__version__}.zlib"
    with FileLock(f"{path}.lock"):
        with contextlib.suppress(FileNotFoundError, zlib.error):
            return zlib.decompress(path.read_bytes())
        pickled = pickle.dumps([tuple(test) for test in _build()])
        # Level 0 adds only a checksum, by which damage shows.
        path.write_bytes(zlib.compress(pickled, level=0))
        return pickled


def _build() -> list[_Test]:
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    return [
        _Test(
            test.name.removeprefix("test_"), test.model.SerializeToString(), *map(_arrays, test.data_sets[0])
        )
        for test in tests
        if test.model and test.data_sets and len(test.model.graph.node) == 1 and _is_plain(test.model.graph)
    ]


def _is_plain(graph: onnx.GraphProto) -> bool:
    return all(value.type.tensor_type.elem_type in _PLAIN_TYPES for value in (*graph.input, *graph.output))


def _is_usable(model: onnx.ModelProto) -> bool:
    """A seed means a random result, and a subgraph may hold types that are not tensors."""
    return not any(a.name == "seed" or a.HasField("g") for a in model.graph.node[0].attribute)


def _arrays(values: Any) -> list[Array]:
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x) for x in values]
