"""Sampling on grids and in regions."""

import math

from gpuconform_ref.dtypes import F32
from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.sample import MAX_GRID_AXES, RegionSampler, sample_grid, sample_regions
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor, ints

# Before opset 20 they were named for two axes.
_GRID_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@op
def GridSample(
    x: Tensor, grid: Tensor, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Tensor:
    mode = _GRID_MODES.get(mode, mode)
    if mode not in ("nearest", "linear", "cubic") or padding_mode not in ("zeros", "border", "reflection"):
        raise Unsupported(f"mode {mode!r} with padding_mode {padding_mode!r} is not implemented")
    fits = x.rank == grid.rank > 2 and (grid.shape[0], grid.shape[-1]) == (x.shape[0], x.rank - 2)
    require(fits, f"a grid of shape {list(grid.shape)} does not fit an input of shape {list(x.shape)}")
    require(all(x.shape[2:]) or not grid.size, "there are no pixels to sample")
    if x.rank - 2 > MAX_GRID_AXES:
        raise Unsupported(f"more than {MAX_GRID_AXES} spatial axes are not implemented")
    if mode != "nearest" and not x.dtype.is_float:
        return cast(sample_grid(cast(x, F32), grid, mode, padding_mode, bool(align_corners)), x.dtype)
    return sample_grid(x, grid, mode, padding_mode, bool(align_corners))


@op
def AffineGrid(theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    require(size.size in (4, 5), f"size has {size.size} values, not 4 or 5")
    batch, _, *extents = ints(size)
    axes = len(extents)
    require(theta.shape == (batch, axes, axes + 1), f"theta has shape {list(theta.shape)}")
    columns = theta.reshape(batch, *[1] * axes, axes, axes + 1)
    grid = columns[..., axes]
    for column, extent in enumerate(reversed(extents)):
        span = extent - 1 if align_corners else extent
        grid = elementwise(
            "grid + weight * (div_f32(2.0 * f32(i / stride % extent) + inset, span) - 1.0)",
            Tensor.empty((batch, *extents, axes), F32),
            grid=grid,
            weight=columns[..., column],
            stride=axes * math.prod(extents[axes - column :]),
            extent=extent,
            inset=float(not align_corners),
            span=float(max(span, 1)),
        )
    return cast(grid, theta.dtype)


@op
def RoiAlign(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    node: Node,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    transform = coordinate_transformation_mode or ("half_pixel" if node.opset >= 16 else "output_half_pixel")
    if mode not in ("avg", "max") or transform not in ("half_pixel", "output_half_pixel"):
        raise Unsupported(f"mode {mode!r} with coordinates {transform!r} is not implemented")
    require(x.rank == 4 and rois.shape == (batch_indices.size, 4), "the shapes of the inputs do not fit")
    require(all(0 <= index < x.shape[0] for index in ints(batch_indices)), "a batch index is out of range")
    require(sampling_ratio >= 0, "sampling_ratio is negative")
    kernel = RegionSampler(mode, transform == "half_pixel")
    bins = (output_height, output_width)
    return sample_regions(kernel, x, rois, batch_indices, bins, sampling_ratio, spatial_scale)
