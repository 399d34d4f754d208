"""Cases for each kind of kernel, with its data or its weights just over what a device binds by default.

They are no families, so nothing sweeps, draws, splices or shrinks them. Their arithmetic is the least that
still reads or writes both sides of the limit.
"""

import functools
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import onnx

from gpuconform_cases.case import Case, Feeds, stable_seed
from gpuconform_cases.graph import MS, Graph, Value
from gpuconform_cases.seeded import Seeded

FAMILY = "real_size"
BINDING_BYTES = 128 << 20

_WIDTH = 4096
_ROWS = BINDING_BYTES // (4 * _WIDTH) + 8
_MATRIX = (_ROWS, _WIDTH)
_IMAGE = (1, 4, _ROWS // 4, _WIDTH)
_FILTERS = (_ROWS, _WIDTH // 4, 2, 2)
_BYTE_ROWS = BINDING_BYTES // _WIDTH + 8
_BLOCK = 128
_MEBIBYTES = (BINDING_BYTES >> 20) + 1


class _Graph(Graph):
    def __init__(self, op: str) -> None:
        super().__init__(op)
        self.seeded: dict[Value, Seeded] = {}

    def whole(self, shape: Iterable[int], low: int = -8, high: int = 8, dtype: str = "f32") -> Value:
        name = self.input(dtype, shape)
        value = self.inputs[-1]
        self.seeded[name] = Seeded(stable_seed(self.op, name) >> 32, value.shape, value.dtype.name, low, high)
        return name

    def last_rows(self, shape: Iterable[int], rows: int = _ROWS) -> Value:
        """Indices on both sides of the limit."""
        return self.whole(shape, rows - 16, rows - 1, "i64")

    def one(self, *inputs: Value | None, **attributes: object) -> Value:
        return self.node(self.op, *inputs, **attributes)


def _quantized_product(g: _Graph) -> Value:
    columns = BINDING_BYTES // (2 * _BLOCK) + 8
    weights = g.whole((columns, 2, _BLOCK), 0, 255, "u8")
    inputs = g.whole((1, 2 * _BLOCK), -1, 1), weights, g.whole((columns, 2), 1, 2)
    return g.node(MS + g.op, *inputs, K=2 * _BLOCK, N=columns, bits=8, block_size=_BLOCK)


def _quantized_lookup(g: _Graph) -> Value:
    table = g.whole((_BYTE_ROWS, _WIDTH), 0, 255, "u8")
    inputs = table, g.last_rows([32], _BYTE_ROWS), g.whole((_BYTE_ROWS, _WIDTH // _BLOCK), 1, 4)
    return g.node(MS + g.op, *inputs, bits=8, block_size=_BLOCK)


def _scatter(g: _Graph) -> Value:
    rows = g.constant([[0], [_ROWS - 9], [_ROWS - 8], [_ROWS - 1]])
    return g.one(g.whole(_MATRIX), rows, g.whole((4, _WIDTH)))


def _experts(g: _Graph) -> Value:
    """Each expert has a mebibyte in its first layer, and the two tokens choose the last two experts."""
    is_quantized, inner = g.op == "QMoE", 16
    hidden = (1 << 20) // (inner if is_quantized else 4 * inner) // 2
    logits = g.constant(4 * np.eye(_MEBIBYTES)[-2:], "f32")
    inputs: list[Value | None] = [g.whole((2, hidden), -1, 1), logits]
    for shape in (_MEBIBYTES, 2 * inner, hidden), (_MEBIBYTES, hidden, inner):
        quantized = [g.whole(shape, 127, 129, "u8"), g.whole(shape[:2], 1, 2)] if is_quantized else []
        inputs += [*(quantized or [g.whole(shape, -1, 1)]), None]
    bits = {"expert_weight_bits": 8, "weights_prepacked": 0} if is_quantized else {}
    gated = {"activation_type": "swiglu", "swiglu_fusion": 1}
    return g.node(MS + g.op, *inputs, k=1, normalize_routing_weights=1, **gated, **bits)


_BUILDERS: dict[str, Callable[[_Graph], Value | list[Value]]] = {
    "Relu": lambda g: g.one(g.whole(_MATRIX)),
    "Add": lambda g: g.one(g.whole(_MATRIX), g.whole([_WIDTH])),
    "Cast": lambda g: g.one(g.whole(_MATRIX, dtype="i32"), to=onnx.TensorProto.FLOAT),
    "Where": lambda g: g.one(g.whole([_WIDTH], 0, 1, "bool"), g.whole(_MATRIX), g.whole((_ROWS, 1))),
    "DequantizeLinear": lambda g: g.one(g.whole(_MATRIX, dtype="i8"), g.whole((), 2, 4)),
    "Reshape": lambda g: g.one(g.whole(_MATRIX), g.constant([-1])),
    "Expand": lambda g: g.one(g.whole((_ROWS, 1)), g.constant(_MATRIX)),
    "Slice": lambda g: g.one(g.whole(_MATRIX), g.constant([-16]), g.constant([_ROWS])),
    "Pad": lambda g: g.one(g.whole((16, _WIDTH)), g.constant([_ROWS - 16, 0, 0, 0]), g.constant(1, "f32")),
    "Concat": lambda g: g.one(g.whole(_MATRIX), g.whole((1, _WIDTH)), axis=0),
    "Split": lambda g: g.nodes(g.op, 2, g.whole(_MATRIX), g.constant([_ROWS - 4, 4])),
    "Transpose": lambda g: g.one(g.whole(_MATRIX)),
    "Gather": lambda g: g.one(g.whole(_MATRIX), g.last_rows([32])),
    "GatherElements": lambda g: g.one(g.whole(_MATRIX), g.last_rows((2, _WIDTH))),
    "ScatterND": _scatter,
    "ReduceSum": lambda g: g.one(g.whole(_MATRIX), g.constant([1])),
    "ArgMax": lambda g: g.one(g.whole(_MATRIX, 0, 1 << 20), axis=1),
    "Softmax": lambda g: g.one(g.whole(_MATRIX)),
    "LayerNormalization": lambda g: g.one(g.whole(_MATRIX), g.whole([_WIDTH], 1, 2)),
    "MatMul": lambda g: g.one(g.whole((1, _ROWS)), g.whole(_MATRIX)),
    "MatMul:large=data": lambda g: g.one(g.whole(_MATRIX), g.whole((_WIDTH, 4))),
    "Gemm": lambda g: g.one(g.whole((1, _WIDTH)), g.whole(_MATRIX), transB=1),
    "MatMulNBits": _quantized_product,
    "MoE": _experts,
    "QMoE": _experts,
    "GatherBlockQuantized": _quantized_lookup,
    "Conv": lambda g: g.one(g.whole(_IMAGE), g.whole((4, 4, 2, 2)), strides=[64, 64]),
    "Conv:large=weights": lambda g: g.one(g.whole((1, _WIDTH // 4, 2, 3)), g.whole(_FILTERS)),
    "ConvTranspose": lambda g: g.one(g.whole((1, _ROWS, 1, 1)), g.whole(_FILTERS)),
    "MaxPool": lambda g: g.one(g.whole(_IMAGE), kernel_shape=[2, 2], strides=[64, 64]),
    "Resize": lambda g: g.one(g.whole(_IMAGE), None, None, g.constant([1, 4, _IMAGE[2], 16])),
}


class RealSizeCase(Case):
    in_catalogue = True
    is_base = False
    draws = 1

    def __init__(self, name: str) -> None:
        self.op, colon, variant = name.partition(":")
        self.family, self._graph = f"{self.op}/{FAMILY}", _Graph(self.op)
        self.id = self.family + colon + variant
        outputs = _BUILDERS[name](self._graph)
        self.outputs = (outputs,) if isinstance(outputs, str) else tuple(outputs)

    def model(self) -> onnx.ModelProto:
        return self._graph.model(self.outputs, {})

    def feeds(self, draw: int) -> Feeds:
        return {name: tensor.values() for name, tensor in self.seeded.items()}

    @property
    def seeded(self) -> Mapping[str, Seeded]:
        return self._graph.seeded

    @property
    def elements(self) -> int:
        """Where only its output is large, that counts."""
        return max(self._graph.elements, _ROWS * _WIDTH)

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(tensor.dtype for tensor in self.seeded.values())


@functools.cache
def cases_of(op: str) -> list[Case]:
    return [RealSizeCase(name) for name in _BUILDERS if name.partition(":")[0] == op]
