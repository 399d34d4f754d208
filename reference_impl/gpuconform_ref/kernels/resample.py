"""Resamples one axis. Interpolation is separable, so a resize is one pass for each axis that changes."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
INTERPOLATIONS = ("linear", "cubic")


@dataclass(frozen=True)
class Resample(Kernel):
    template = "resample.wgsl"
    method: str
    """One of ROUNDINGS, which copies the nearest element, or of INTERPOLATIONS."""
    exclude_outside: bool
    """Taps beyond the edge are dropped, where they would otherwise repeat the edge."""
    extrapolate: bool
    """Positions beyond the edge get the fill value."""


class Positions(NamedTuple):
    """Output j lies at `(j + shift) * numerator / denominator + origin`. A fraction keeps ties exact."""

    shift: float = 0.0
    numerator: float = 0.0
    denominator: float = 1.0
    origin: float = 0.0


def resample(
    kernel: Resample,
    x: Tensor,
    axis: int,
    length: int,
    positions: Positions,
    *,
    stretch: float,
    cubic_a: float,
    fill: float,
) -> Tensor:
    """`stretch` widens the filter, to antialias."""
    out = Tensor.empty((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype)
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    uniforms: dict[str, Uniform] = {
        "source_length": x.shape[axis],
        "length": length,
        "outer": outer,
        "inner": inner,
        "positions": tuple(map(float, positions)),
        "stretch": float(stretch),
        "cubic_a": float(cubic_a),
        "fill": float(fill),
    }
    launch(kernel, {"x": x}, {"out": out}, uniforms, threads=-(-outer // 4) * length * inner)
    return out
