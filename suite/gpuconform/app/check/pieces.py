"""Runs of a model's nodes as small cases, whose inputs are the oracle's values."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform.core.hashing import short_hash
from gpuconform.oracle.outline import Outline
from gpuconform_cases.case import Array, Case, Feeds
from gpuconform_cases.folders import as_id, op_label

_SETTING_ELEMENTS = 8


@dataclass(frozen=True)
class Trace:
    """The oracle's run of one set of inputs."""

    name: str
    outline: Outline
    values: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.values[name] if name in self.values else self.outline.constants[name]


class Piece(Case):
    draws = 1

    def __init__(self, trace: Trace, start: int, stop: int) -> None:
        self.trace, self.start, self.stop = trace, start, stop
        outline = trace.outline
        self._nodes = outline.nodes[start:stop]
        self._written = {name: None for node in self._nodes for name in node.output if name}
        reads = (name for names in outline.reads[start:stop] for name in names)
        self._given = {name: trace[name] for name in reads if name and name not in self._written}
        self.op = self.family = op_label(self._nodes)
        if len(self._nodes) == 1:
            self.id = as_id(f"{trace.name}/{start}:{self._nodes[0].name or self.op}")
            self.changes = self._parameters(self._nodes[0])
        else:
            self.id = as_id(f"{trace.name}/{start}-{stop - 1}")

    def _parameters(self, node: onnx.NodeProto) -> dict[str, str]:
        """All that may choose a shader. Weights cannot, but a constant such as an exponent of 2 can."""
        inputs = [self.trace[name] for name in node.input if name]
        constants = [None if name in self.trace.values else self._given.get(name) for name in node.input]
        return {f"{a.name}": short_hash(repr(a.SerializeToString())).join("[]") for a in node.attribute} | {
            "dtype": ",".join(dict.fromkeys(x.dtype.name for x in inputs)),
            "shapes": str([x.shape for x in inputs]),
            "outputs": str([self.trace[name].shape if name else None for name in node.output]),
            "constants": str([x if x is None else _is_setting(x) and x.tolist() for x in constants]),
        }

    @property
    def kind(self) -> str:
        """Nodes that share this differ only in the values that they are given."""
        return repr([self.op, self.changes])

    @property
    def work(self) -> tuple[object, ...]:
        """Nodes that share this compute the very same."""
        given = [x.tobytes() if x.size <= _SETTING_ELEMENTS else name for name, x in self._given.items()]
        return self.kind, *given

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self._given.values())

    def model(self) -> onnx.ModelProto:
        outline, feeds = self.trace.outline, self.feeds(0)
        needed = {*outline.outputs, *(name for names in outline.reads[self.stop :] for name in names)}
        used_here = {name for names in outline.reads[self.start : self.stop] for name in names}
        outputs = [name for name in self._written if name in needed or name not in used_here]
        graph = helper.make_graph(
            self._nodes,
            "piece",
            [helper.make_tensor_value_info(name, element_type(x), x.shape) for name, x in feeds.items()],
            [
                helper.make_tensor_value_info(name, element_type(y), [None] * y.ndim)
                for name, y in ((name, self.trace[name]) for name in outputs)
            ],
            [numpy_helper.from_array(x, name) for name, x in self._given.items() if name not in feeds],
        )
        return helper.make_model(graph, opset_imports=outline.opsets, ir_version=outline.ir_version)

    def feeds(self, draw: int) -> Feeds:
        return {name: x for name, x in self._given.items() if name in self.trace.values}

    @property
    def elements(self) -> int:
        return sum(x.size for x in self._given.values())

    @property
    def dtypes(self) -> frozenset[str]:
        return frozenset(x.dtype.name for x in self._given.values())

    @property
    def under_test(self) -> frozenset[str]:
        return frozenset([self._nodes[0].op_type] if len(self._nodes) == 1 else [])

    def simpler(self) -> Iterator["Piece"]:
        """Without a half, a quarter, an eighth or one of its nodes, at either end."""
        count = len(self._nodes)
        for cut in dict.fromkeys((count // 2, count // 4, count // 8, 1)):
            if 0 < cut < count:
                yield Piece(self.trace, self.start, self.stop - cut)
                yield Piece(self.trace, self.start + cut, self.stop)


def element_type(x: Array) -> int:
    return int(helper.np_dtype_to_tensor_dtype(x.dtype))


def _is_setting(x: Array) -> bool:
    is_small = x.size <= _SETTING_ELEMENTS and x.dtype.kind in "if" and x.dtype.itemsize > 1
    return is_small and bool(np.isin(np.modf(np.abs(x))[0], (0, 0.5)).all())
