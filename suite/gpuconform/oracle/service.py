"""The oracle's side of its worker process."""

import functools
import warnings
from pathlib import Path

import numpy as np
import onnx

from gpuconform.errors import one_line
from gpuconform.oracle import cpu
from gpuconform.oracle.client import Answer
from gpuconform.oracle.nodewise import Nodewise
from gpuconform.targets.base import ModelSource
from gpuconform.verdicts.bounds import bounds_of
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import load_with_data


class OracleService:
    def __init__(self) -> None:
        np.seterr(all="ignore")
        warnings.simplefilter("ignore")

    def on_cpu(self, source: ModelSource, feeds: Feeds) -> Answer:
        try:
            model = source if isinstance(source, Path) else _exact(source).SerializeToString()
            outputs = cpu.session(model).run(None, feeds)
        except Exception as error:
            return Answer(None, problem=one_line(error), refused=not cpu.lacks_kernel(error))
        if not all(isinstance(output, np.ndarray) for output in outputs):
            return Answer(None, problem="an output is not a tensor")
        return Answer(outputs, "cpu")

    def by_node(self, source: ModelSource, feeds: Feeds, use_cpu: bool) -> Answer:
        try:
            return Answer(Nodewise(_exact(source), use_cpu).run(feeds), "numpy")
        except Exception as error:
            return Answer(None, problem=one_line(f"{type(error).__name__}: {error}"))

    def bounds(self, source: ModelSource, feeds: Feeds, wide_sums: bool, use_cpu: bool) -> list[Array] | str:
        try:
            return bounds_of(_nodewise(source, use_cpu), feeds, wide_sums)
        except Exception as error:
            return one_line(f"{type(error).__name__}: {error}")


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
