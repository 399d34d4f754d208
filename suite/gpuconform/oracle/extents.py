"""Refuses a case whose outputs would be too large, before anything computes them."""

import contextlib
import math

import onnx

from gpuconform.core.errors import BadInput
from gpuconform.system.worker import Worker, WorkerDied
from gpuconform_cases.case import Case

_MOST_ELEMENTS = 1 << 26
_SHAPE_ELEMENTS = 64
_SECONDS = 120


def refuse_huge_outputs(case: Case) -> None:
    model = case.model()
    # Shape inference reads only constants, and a small input may be a shape.
    small = {name: values for name, values in case.feeds(0).items() if values.size <= _SHAPE_ELEMENTS}
    for value in [value for value in model.graph.input if value.name in small]:
        model.graph.input.remove(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(small[value.name], value.name))
    worker = Worker(f"{__name__}:Inference")
    # A model that onnxruntime cannot load is for the run to judge.
    with contextlib.closing(worker), contextlib.suppress(WorkerDied, RuntimeError):
        elements = worker.call("output_elements", model.SerializeToString(), timeout=_SECONDS)
        if elements > _MOST_ELEMENTS:
            raise BadInput(
                f"{case.id} would have {elements:,} output elements, of {_MOST_ELEMENTS:,} at most"
            )


class Inference:
    """It asks onnxruntime, which unlike onnx knows the contrib ops. That can crash, so it is a worker."""

    def output_elements(self, model: bytes) -> int:
        from gpuconform.oracle import cpu

        shapes = (output.shape for output in cpu.session(model).get_outputs())
        return sum(math.prod(n for n in shape if isinstance(n, int)) for shape in shapes)
