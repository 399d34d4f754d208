"""Moves between an image and its columns: a row for each channel and tap, a column for each position."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import F32, DType
from gpuconform_ref.kernels.conv import Sliding
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class Fold(Kernel):
    template = "columns_fold.wgsl"
    rank: int


@dataclass(frozen=True)
class Deform(Kernel):
    template = "columns_deform.wgsl"
    rank: int


def fold(columns: Tensor, window: Sliding, bias: Tensor | None, dtype: DType) -> Tensor:
    """Sum `[images, channels, taps, positions]` into the pixels that they cover."""
    out = Tensor.empty((*columns.shape[:2], *window.image), dtype)
    launch(
        Fold(len(window.image)),
        {"columns": columns, "bias": bias},
        {"out": out},
        window.uniforms() | {"channels": columns.shape[1]},
        threads=out.size,
    )
    return out


def deformed_columns(x: Tensor, offsets: Tensor, mask: Tensor | None, window: Sliding, groups: int) -> Tensor:
    """`[images, channels, taps, positions]`, each interpolated at its own offset from where it would lie."""
    taps, places = math.prod(window.kernel), math.prod(window.positions)
    out = Tensor.empty((*x.shape[:2], taps, places), F32)
    launch(
        Deform(len(window.image)),
        {"x": x, "offsets": offsets, "mask": mask},
        {"out": out},
        window.uniforms() | {"taps": taps, "places": places, "group_channels": x.shape[1] // groups},
        threads=out.size,
    )
    return out
