"""The oracle's side of its worker process."""

import functools
import warnings
from pathlib import Path

import numpy as np
import onnx

from gpuconform.core.configuration import Precision
from gpuconform.core.errors import one_line
from gpuconform.core.verdict import Truth
from gpuconform.numerics.bounds import bounds_of
from gpuconform.oracle import cpu
from gpuconform.oracle.inspection import Inspection
from gpuconform.oracle.nodewise import Nodewise
from gpuconform_cases.case import Feeds, ModelSource
from gpuconform_cases.folders import load_with_data


class OracleService:
    def __init__(self) -> None:
        np.seterr(all="ignore")
        warnings.simplefilter("ignore")

    def on_cpu(self, source: ModelSource, feeds: Feeds) -> Truth:
        try:
            model = source if isinstance(source, Path) else _exact(source).SerializeToString()
            outputs = cpu.session(model).run(None, feeds)
        except Exception as error:
            return Truth(problem=one_line(error), refused=not cpu.lacks_kernel(error))
        if not all(isinstance(output, np.ndarray) for output in outputs):
            return Truth(problem="an output is not a tensor")
        return Truth(outputs, source="cpu")

    def by_node(self, source: ModelSource, feeds: Feeds, use_cpu: bool) -> Truth:
        try:
            return Truth(Nodewise(_exact(source), use_cpu).run(feeds), source="numpy")
        except Exception as error:
            return Truth(problem=one_line(f"{type(error).__name__}: {error}"))

    def bounds(self, source: ModelSource, feeds: Feeds, promised: Precision, use_cpu: bool) -> Truth:
        try:
            return Truth(bounds=bounds_of(_nodewise(source, use_cpu), feeds, promised))
        except Exception as error:
            return Truth(problem=one_line(f"{type(error).__name__}: {error}"))

    def inspect(self, file: Path, use_cpu: bool, question: str, *arguments: object) -> object:
        return getattr(_inspection(file, use_cpu), question)(*arguments)


_inspection = functools.lru_cache(maxsize=1)(Inspection)


@functools.lru_cache(maxsize=1)
def _nodewise(source: ModelSource, use_cpu: bool) -> Nodewise:
    """A model's sets of inputs come one after another, and share its nodes' sessions."""
    return Nodewise(_load(source), use_cpu)


def _load(source: ModelSource) -> onnx.ModelProto:
    return load_with_data(source) if isinstance(source, Path) else onnx.load_model_from_string(source)


def _exact(source: ModelSource) -> onnx.ModelProto:
    model = _load(source)
    for node in model.graph.node:
        for attribute in node.attribute:
            # MatMulNBits is inexact by design at the higher levels.
            if attribute.name == "accuracy_level":
                attribute.i = 0
    return model
