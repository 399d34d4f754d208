"""The map kernel: one WGSL expression at each element. It lies below tensors, which copy themselves by it."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.runtime.view import View


@dataclass(frozen=True)
class Map(Kernel):
    folder = "runtime/wgsl"
    template = "map.wgsl"
    expression: str
    scalars: tuple[str, ...]
    width: int


def launch_map(
    expression: str, inputs: Mapping[str, View], out: View, scalars: Mapping[str, Uniform]
) -> None:
    """Every input has the shape of `out`."""
    wide = any(view.dtype.bits == 64 for view in inputs.values())
    width = 1 if wide else vector_width(out.size, out)
    launch(
        Map(expression, tuple(scalars), width),
        inputs,
        {"out": out},
        scalars,
        threads=out.size // width,
        vectors=(*inputs, "out") if width == 4 else (),
    )
