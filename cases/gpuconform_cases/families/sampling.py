"""GridSample, AffineGrid and RoiAlign."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from gpuconform_cases import sweeps
from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Sampler, Shape, choice, uniform


def _lattice(reach: float, steps: int) -> Sampler:
    """Multiples of a power of two, so that a position and its ties are exact."""
    return choice([n / steps for n in range(-int(reach * steps), int(reach * steps) + 1)])


_GRIDS = {
    "around": _lattice(1.5, 64),
    "inside": _lattice(1, 64),
    "ties": _lattice(1.25, 4),
    "corners": choice([-1, 1]),
    "far": _lattice(9, 8),
    "real": uniform(-1.2, 1.2),
}
_IMAGES = [
    (1, 2, 4, 5), (2, 3, 4, 4), (1, 1, 3, 2), (1, 4, 1, 5), (1, 1, 1, 1), (2, 5, 17, 16), (1, 1, 2, 2100),
    (0, 2, 3, 3), (1, 0, 3, 3),
]  # fmt: skip
_PADDINGS = [None, "border", "reflection"]


def _grid_sample(
    g: Graph, dtype: str, image: Shape, points: Shape, grid: Sampler, **attributes: Any
) -> Value:
    # A position that is not exact could be rounded to either pixel.
    g.assume(attributes["mode"] != "nearest" or grid is not _GRIDS["real"])
    if g.opset < 20:
        attributes["mode"] = {"linear": "bilinear", "cubic": "bicubic"}.get(attributes["mode"], "nearest")
    x = g.input(dtype, image)
    return g.node("GridSample", x, g.input(dtype, (image[0], *points, len(points)), grid), **attributes)


@family(
    "GridSample",
    bases=[{"mode": "nearest"}, {"mode": "cubic"}, {"dtype": "f16"}],
    mode=["linear", "nearest", "cubic"],
    dtype=sweeps.FLOATS,
    image=_IMAGES,
    points=[(3, 6), (1, 1), (5, 1), (33, 35), (0, 3)],
    opset=[16, 19],
    values=["normal", "large"],
)
def extents(g: Graph, mode: str, dtype: str, image: Shape, points: Shape) -> Value:
    return _grid_sample(g, dtype, image, points, _GRIDS["around"], mode=mode)


@family("GridSample", mode=["linear", "nearest", "cubic"], values=["normal"], const=[False])
def magnified(g: Graph, mode: str) -> Value:
    """Far more points than pixels."""
    return _grid_sample(g, "f32", (2, 3, 3, 4), (19, 21), _GRIDS["inside"], mode=mode)


@family(
    "GridSample",
    bases=[
        {"mode": mode, "padding": padding} for mode in ("linear", "nearest", "cubic") for padding in _PADDINGS
    ],
    mode=["linear", "nearest", "cubic"],
    padding=_PADDINGS,
    align_corners=[None, 1],
    grid=_GRIDS,
    image=[(1, 2, 4, 6), (1, 2, 1, 3)],
    dtype=sweeps.FLOATS,
    opset=[16],
    values=["normal"],
    const=[False],
)
def edges(
    g: Graph,
    mode: str,
    padding: str | None,
    align_corners: int | None,
    grid: Sampler,
    image: Shape,
    dtype: str,
) -> Value:
    # With aligned corners a single pixel has no width to reflect in.
    g.assume(not (align_corners and padding == "reflection" and 1 in image[2:]))
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    return _grid_sample(g, dtype, image, (6, 7), grid, **attributes)


@family(
    "GridSample",
    image=[(2, 2, 3, 4, 5), (1, 2, 4, 5)],
    mode=["linear", "nearest"],
    padding=_PADDINGS,
    align_corners=[None, 1],
    opset=[20, 22],
    values=["normal"],
)
def volumes(g: Graph, image: Shape, mode: str, padding: str | None, align_corners: int | None) -> Value:
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    return _grid_sample(g, "f32", image, (3, 2, 4)[: len(image) - 2], _GRIDS["around"], **attributes)


@family(
    "GridSample", grid=[(2, 3, 3, 2), (1, 3, 3, 3), (1, 3, 2)], opset=[16], values=["normal"], const=[False]
)
def invalid(g: Graph, grid: Shape) -> Value:
    g.rejected = True
    return g.node("GridSample", g.input("f32", (1, 2, 4, 4)), g.input("f32", grid, _GRIDS["inside"]))


@family(
    "AffineGrid",
    bases=[{"size": (2, 1, 3, 4, 5)}],
    size=[(2, 3, 4, 5), (2, 1, 3, 4, 5), (1, 1, 33, 40)],
    align_corners=[None, 1],
)
def plain(g: Graph, size: Shape, align_corners: int | None) -> Value:
    theta = g.input("f32", (size[0], len(size) - 2, len(size) - 1))
    return g.node("AffineGrid", theta, g.constant(size), align_corners=align_corners)


def _boxes(rng: Generator, shape: Shape, dtype: np.dtype[Any]) -> ArrayLike:
    """On a lattice, so that the number of samples in a bin is not in doubt."""
    corners = rng.integers(0, 20, (shape[0], 2)) / 4
    return np.hstack([corners, corners + rng.integers(1, 16, corners.shape) / 4])


@family(
    "RoiAlign",
    mode=[None, "max"],
    bins=[(2, 4), (1, 1), (8, 8)],
    samples=[None, 2],
    scale=[None, 0.5],
    transform=[None, "output_half_pixel"],
    count=[3, 40],
    values=["normal"],
)
def boxes(
    g: Graph,
    mode: str | None,
    bins: Shape,
    samples: int | None,
    scale: float | None,
    transform: str | None,
    count: int,
) -> Value:
    return g.node(
        "RoiAlign",
        g.input("f32", (2, 3, 9, 10)),
        g.input("f32", (count, 4), _boxes),
        g.input("i64", [count], uniform(0, 1)),
        mode=mode,
        output_height=bins[0],
        output_width=bins[1],
        sampling_ratio=samples,
        spatial_scale=scale,
        coordinate_transformation_mode=transform,
    )
