"""Samples an image at positions that another tensor gives."""

import math
from dataclasses import dataclass

from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

MAX_GRID_AXES = 4


@dataclass(frozen=True)
class GridSampler(Kernel):
    template = "sample_grid.wgsl"
    axes: int
    mode: str
    padding: str
    align_corners: bool


@dataclass(frozen=True)
class RegionSampler(Kernel):
    template = "sample_regions.wgsl"
    mode: str
    half_pixel: bool


def sample_grid(x: Tensor, grid: Tensor, mode: str, padding: str, align_corners: bool) -> Tensor:
    out = Tensor.empty((*x.shape[:2], *grid.shape[1:-1]), x.dtype)
    uniforms: dict[str, Uniform] = {
        # Innermost first, the order of the grid's coordinates.
        "extents": x.shape[:1:-1],
        "channels": x.shape[1],
        "pixels": math.prod(x.shape[2:]),
        "points": math.prod(out.shape[2:]),
    }
    kernel = GridSampler(x.rank - 2, mode, padding, align_corners)
    launch(kernel, {"x": x, "grid": grid}, {"out": out}, uniforms, threads=out.size)
    return out


def sample_regions(
    kernel: RegionSampler,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    bins: tuple[int, int],
    samples: int,
    scale: float,
) -> Tensor:
    """Pool each box into `bins`, from `samples` squared points a bin, or one a pixel if that is zero."""
    out = Tensor.empty((boxes.shape[0], x.shape[1], *bins), x.dtype)
    uniforms: dict[str, Uniform] = {"shape": x.shape, "bins": bins[::-1], "samples": samples, "scale": scale}
    launch(kernel, {"x": x, "boxes": boxes, "images": images}, {"out": out}, uniforms, threads=out.size)
    return out
