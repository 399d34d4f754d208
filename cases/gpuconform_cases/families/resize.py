"""Resize and Upsample."""

import math
from typing import Any

import numpy as np

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, fixed

Geometry = tuple[Shape, tuple[float, ...]]
"""An input's shape, and the scale of each axis."""


def _image(height: int, width: int, down: float, across: float, channels: int = 2) -> Geometry:
    return (1, channels, height, width), (1, 1, down, across)


_UP, _DOWN, _UNEVEN = _image(4, 5, 2, 2), _image(8, 12, 0.5, 0.25), _image(5, 7, 1.7, 0.6)
_COMMON: list[Geometry] = [
    _UP, _DOWN, _UNEVEN, _image(3, 4, 3, 1.5), _image(4, 5, 1, 1), _image(1, 5, 3, 2),
    _image(4, 6, 0.25, 0.5), ((2, 4, 5, 3), (1, 2, 2, 1)), ((4, 6), (1.5, 2)),
]  # fmt: skip
_GEOMETRIES: list[Geometry] = [
    *_COMMON, _image(4, 5, 1.125, 1.125), _image(4, 5, 1.125, 2), _image(4, 5, 2, 1), _image(1, 1, 3, 4),
    _image(12, 18, 2, 1.5, channels=5), _image(2, 2100, 1, 2, channels=1),
    _image(2, 4200, 1, 0.5, channels=1),
    ((2, 3, 4, 4), (1, 1, 2, 2)), ((0, 2, 3, 3), (1, 1, 2, 2)), ((1, 0, 3, 3), (1, 1, 2, 2)), ((7,), (2,)),
    ((2, 3, 4), (1, 1, 2)), ((2, 3, 4), (2, 2, 1.5)), ((2, 2, 3, 3), (2, 1.5, 2, 2)),
    ((1, 2, 2, 3, 4), (1, 1, 2, 2, 1.5)),
]  # fmt: skip
_TRANSFORMS = ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
_ROUNDINGS = [None, "round_prefer_ceil", "floor", "ceil"]
_MODES = ["linear", "cubic", "nearest"]
_OPSETS = [19, 18, 13, 11]


def _lengths(geometry: Geometry) -> list[int]:
    return [math.floor(extent * scale) for extent, scale in zip(*geometry, strict=True)]


def _resize(
    g: Graph, dtype: str, geometry: Geometry, by: str, roi: Value | None = None, **attributes: Any
) -> Value:
    """`by` is scales or sizes, with "fed_" in front if they are an input rather than a constant."""
    g.assume(g.opset >= 19 or attributes.get("coordinate_transformation_mode") != "half_pixel_symmetric")
    x = g.input(dtype, geometry[0])
    values, kind = (geometry[1], "f32") if by.endswith("scales") else (_lengths(geometry), "i64")
    g.assume(kind == "f32" or all(values))
    target = g.input(kind, [len(values)], fixed(values)) if "fed" in by else g.constant(values, kind)
    # Before opset 13 an input could not be left out, only left empty.
    absent = g.constant([], "f32") if g.opset < 13 and (roi is None or kind == "i64") else None
    return g.node(
        "Resize", x, roi or absent, *([target] if kind == "f32" else [absent, target]), **attributes
    )


def _rounds_alike(geometry: Geometry, by: str, transform: str, rounding: str | None) -> bool:
    """Whether every position is clear of a tie, or exactly on it in single precision too."""
    for extent, scale, length in zip(*geometry, _lengths(geometry), strict=True):
        if not length:
            continue
        scale = scale if by.endswith("scales") else length / extent
        at = np.arange(length) + 0.0
        exact = float(np.float32(scale)) == scale
        if transform == "align_corners":
            at, exact = at * (extent - 1) / max(length - 1, 1), True
        elif transform == "half_pixel_symmetric":
            at, exact = (at + 0.5 - length / 2) / scale + extent / 2 - 0.5, exact and length == extent * scale
        else:
            at = (at + 0.5 * (transform != "asymmetric")) / scale - 0.5 * transform.endswith("half_pixel")
        at = at[(at > 0) & (at < extent - 1)] + 0.5 * (rounding not in ("floor", "ceil"))
        gaps = np.abs(at - np.round(at))
        if np.any((gaps < 1e-6 * extent) & ~((gaps == 0) & exact)):
            return False
    return True


@family(
    "Resize",
    bases=[{"geometry": _UNEVEN}, {"transform": "asymmetric", "rounding": "floor"}],
    dtype=["f32", "f16", "i32", "u8"],
    geometry=_GEOMETRIES,
    by=["scales", "sizes", "fed_scales", "fed_sizes"],
    transform=_TRANSFORMS,
    rounding=_ROUNDINGS,
    opset=_OPSETS,
    values=["normal", "extreme"],
)
def nearest(g: Graph, dtype: str, geometry: Geometry, by: str, transform: str, rounding: str | None) -> Value:
    g.assume(_rounds_alike(geometry, by, transform, rounding))
    return _resize(g, dtype, geometry, by, coordinate_transformation_mode=transform, nearest_mode=rounding)


@family(
    "Resize",
    bases=[
        {"transform": "asymmetric"},
        {"transform": "align_corners"},
        {"transform": "tf_half_pixel_for_nn"},
    ],
    transform=[*_TRANSFORMS[:4], "tf_half_pixel_for_nn"],
    rounding=_ROUNDINGS,
    geometry=[_image(3, 5, 4, 2), _DOWN, _image(5, 3, 3, 7), _image(9, 13, 0.625, 0.625)],
    opset=[11],
    values=["normal"],
)
def ties(g: Graph, transform: str, rounding: str | None, geometry: Geometry) -> Value:
    g.assume(_rounds_alike(geometry, "scales", transform, rounding))
    return _resize(
        g, "f32", geometry, "scales", coordinate_transformation_mode=transform, nearest_mode=rounding
    )


@family(
    "Resize",
    bases=[{"mode": "cubic"}, {"dtype": "f16"}],
    mode=_MODES[:2],
    dtype=sweeps.FLOATS,
    geometry=_GEOMETRIES,
    by=["scales", "sizes"],
    opset=_OPSETS,
    values=["normal", "large", "offset"],
)
def interpolated(g: Graph, mode: str, dtype: str, geometry: Geometry, by: str) -> Value:
    return _resize(g, dtype, geometry, by, mode=mode)


@family(
    "Resize",
    bases=[{"mode": "linear"}, {"antialias": 1}],
    mode=["cubic", "linear"],
    geometry=[_UNEVEN, _UP, _DOWN, _image(4, 6, 0.25, 0.5)],
    by=["scales", "sizes"],
    transform=_TRANSFORMS,
    a=[None, -0.5, -1.0, 0.0, -0.7500001],
    exclude_outside=[None, 1],
    antialias=[None, 1],
    dtype=sweeps.FLOATS,
    values=["normal"],
)
def filters(
    g: Graph,
    mode: str,
    geometry: Geometry,
    by: str,
    transform: str,
    a: float | None,
    exclude_outside: int | None,
    antialias: int | None,
    dtype: str,
) -> Value:
    g.assume(mode == "cubic" or (a is None and (antialias or not exclude_outside)))
    attributes = {"cubic_coeff_a": a, "exclude_outside": exclude_outside, "antialias": antialias}
    return _resize(
        g, dtype, geometry, by, None, mode=mode, coordinate_transformation_mode=transform, **attributes
    )


_BOXES = {
    "outside": (-0.25, 0.125, 0.75, 1.375),
    "inside": (0.125, 0.25, 0.875, 0.625),
    "whole": (0, 0, 1, 1),
    "flipped": (0.875, 1, 0.125, 0),
    "point": (0.375, 0.625, 0.375, 0.625),
}


@family(
    "Resize",
    bases=[{"mode": "cubic"}, {"mode": "nearest"}],
    mode=_MODES,
    box=_BOXES,
    geometry=[_image(4, 6, 1.25, 1.5), _image(4, 6, 0.25, 0.5)],
    fill=[None, 10.0, -2.5, 1e-7],
    dtype=sweeps.FLOATS,
    axes=[None, (2, 3), (3, 2)],
    opset=[19, 11],
    values=["normal"],
)
def cropped(
    g: Graph, mode: str, box: Shape, geometry: Geometry, fill: float | None, dtype: str, axes: Shape | None
) -> Value:
    g.assume(g.opset >= 18 or not axes)
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": fill}
    if not axes:
        roi = g.constant([0, 0, *box[:2], 1, 1, *box[2:]], "f32")
        return _resize(g, dtype, geometry, "sizes", roi, mode=mode, **attributes)
    sizes = g.constant([_lengths(geometry)[axis] for axis in axes])
    x = g.input(dtype, geometry[0])
    return g.node("Resize", x, g.constant(box, "f32"), None, sizes, mode=mode, axes=axes, **attributes)


@family(
    "Resize",
    bases=[{"policy": "not_larger"}, {"policy": "not_smaller"}, {"by": "scales"}],
    axes=[(2, 3), (3, 2), (-2, -1), (-1,), (2,), (0, 1, 2, 3), (1, 0, 3, 2)],
    policy=[None, "stretch", "not_larger", "not_smaller"],
    by=["sizes", "scales"],
    mode=["nearest", "linear", "cubic"],
    opset=[19, 18],
    values=["normal"],
)
def some_axes(g: Graph, axes: Shape, policy: str | None, by: str, mode: str) -> Value:
    g.assume(policy in (None, "stretch") or (by == "sizes" and len(axes) < 4))
    scales = g.constant([(1, 1, 2, 1.25)[axis] for axis in axes], "f32") if by == "scales" else None
    sizes = g.constant([(1, 2, 8, 10)[axis] for axis in axes]) if by == "sizes" else None
    x = g.input("f32", (1, 2, 4, 8))
    return g.node("Resize", x, None, scales, sizes, axes=axes, keep_aspect_ratio_policy=policy, mode=mode)


@family(
    ["Resize", "Upsample"],
    bases=[{"mode": "linear"}],
    mode=["nearest", "linear"],
    geometry=lambda op: _COMMON if op == "Resize" else [_UP, _image(3, 4, 3, 1.5)],
    dtype=sweeps.FLOATS,
    opset=lambda op: [10] if op == "Resize" else [9, 7],
    values=["normal"],
)
def legacy(g: Graph, mode: str, geometry: Geometry, dtype: str) -> Value:
    g.assume(mode == "linear" or _rounds_alike(geometry, "scales", "asymmetric", "floor"))
    x, scales = g.input(dtype, geometry[0]), [float(scale) for scale in geometry[1]]
    if g.opset < 9:
        return g.node(g.op, x, mode=mode, scales=scales)
    return g.node(g.op, x, g.constant(scales, "f32"), mode=mode)


_FORBIDDEN = {
    "negative_scale": ([1, 1, -2, 2], None),
    "zero_scale": ([1, 1, 0, 2], None),
    "few_scales": ([2, 2], None),
    "few_sizes": (None, [4, 4]),
    "both": ([1, 1, 2, 2], [1, 2, 6, 6]),
}


@family("Resize", flaw=_FORBIDDEN, values=["normal"])
def invalid(g: Graph, flaw: tuple[list[float] | None, list[int] | None]) -> Value:
    g.rejected = True
    x = g.input("f32", (1, 2, 3, 3))
    targets = (v and g.input(kind, [len(v)], fixed(v)) for v, kind in zip(flaw, ("f32", "i64"), strict=True))
    return g.node("Resize", x, None, *(target or None for target in targets))
