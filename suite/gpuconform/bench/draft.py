"""Builds a workload node by node, with seeded weights."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform_cases.case import Array, Feeds

MICROSOFT = "com.microsoft"
_BLOCK_SIZE = 32


class Workload(NamedTuple):
    label: str
    model: onnx.ModelProto
    feeds: Feeds
    under_test: frozenset[str] = frozenset()
    """The op types that must run on WebGPU. If it is empty, any one node will do."""
    in_place: Mapping[str, str] = {}
    """For some outputs, the input whose buffer they share when resident."""


class Draft:
    def __init__(self, dtype: str) -> None:
        """`dtype` is that of every activation."""
        self.dtype = np.dtype(dtype)
        self.in_place: dict[str, str] = {}
        self._rng = np.random.default_rng(0)
        self._feeds: Feeds = {}
        self._weights: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def normal(self, *shape: int, scale: float = 1.0) -> Array:
        return np.asarray(self._rng.standard_normal(shape, np.float32) * scale, self.dtype)

    def input(self, *shape: int) -> str:
        name = f"x{len(self._feeds)}"
        self._feeds[name] = self.normal(*shape)
        return name

    def nodes(self, wanted: Sequence[bool], op: str, *inputs: str | Array, **attributes: Any) -> list[str]:
        """The names of the outputs that are wanted. An array among the inputs becomes a weight."""
        names = [x if isinstance(x, str) else self._weight(x) for x in inputs]
        outputs = [f"y{len(self._nodes)}_{place}" * is_wanted for place, is_wanted in enumerate(wanted)]
        self._nodes.append(helper.make_node(op, names, outputs, **attributes))
        return list(filter(None, outputs))

    def node(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        return self.nodes([True], op, *inputs, **attributes)[0]

    def packed_product(self, x: str, k: int, n: int, bits: int = 4) -> str:
        """Its results are about as large as its inputs."""
        weights = self._rng.integers(0, 256, (n, k // _BLOCK_SIZE, _BLOCK_SIZE * bits // 8), np.uint8)
        scales = self.normal(*weights.shape[:2], scale=2.0**-bits * k**-0.5 * 4)
        attributes = {"K": k, "N": n, "bits": bits, "block_size": _BLOCK_SIZE}
        return self.node("MatMulNBits", x, weights, scales, domain=MICROSOFT, **attributes)

    def workload(self, label: str, outputs: Sequence[str]) -> Workload:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        graph = helper.make_graph(
            self._nodes,
            "workload",
            [helper.make_tensor_value_info(name, kind, x.shape) for name, x in self._feeds.items()],
            [helper.make_tensor_value_info(name, kind, None) for name in outputs],
            self._weights,
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return Workload(label, model, self._feeds, in_place=self.in_place)

    def _weight(self, values: Array) -> str:
        self._weights.append(numpy_helper.from_array(values, f"w{len(self._weights)}"))
        return str(self._weights[-1].name)
