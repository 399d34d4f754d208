"""The options of onnxruntime that may get a model around a fault, natively and in a browser alike."""

from collections.abc import Iterator

from gpuconform.core.configuration import Options
from gpuconform.targets.ort.options import FORCE_CPU, LAYOUT, OPTIMIZATION
from gpuconform.targets.ort.precision import F32_ACCUMULATION
from gpuconform.targets.workarounds import FailingModel


def cheapest_first(model: FailingModel) -> Iterator[Options]:
    if model.may_depend_on_layout:
        yield {LAYOUT: "NCHW"}
    if model.uses_f16:
        yield {F32_ACCUMULATION: "1"}
    yield from ({OPTIMIZATION: level} for level in ("basic", "none"))
    if model.bad_nodes and not any("\n" in name for name in model.bad_nodes):
        on_cpu = {FORCE_CPU: "\n".join(model.bad_nodes)}
        # The optimiser can give a node another name, or fuse it away.
        yield from (on_cpu, on_cpu | {OPTIMIZATION: "none"})
