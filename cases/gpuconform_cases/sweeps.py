"""The sweeps that families share. Each lists a parameter's values, the base first."""

from collections.abc import Callable

import onnx

from gpuconform_cases.values import Shape

FLOATS = ["f32", "f16"]
FLOAT_PAIRS = [("f32", "f32"), ("f16", "f16"), ("f16", "f32"), ("f32", "f16")]
"""For an op whose schema gives its data and its parameters a type each."""
FLAGS = [False, True]

SUMS = ["normal", "integers", "carry", "large", "offset", "zeros"]
"""Value profiles for an op that accumulates."""
EXTREMES = ["normal", "large", "negative", "ties", "zeros", "lowest", "extreme", "special"]
"""Value profiles for an op that maps, compares or selects."""

SHAPES: list[Shape] = [
    (2, 4), (), (1,), (5,), (6,), (7,), (8,), (3, 5), (4, 1), (2, 3, 4, 5), (2, 1, 3, 2, 2),
    (2, 1, 2, 1, 2, 3), (0,), (3, 0), (0, 4), (257,), (33, 68),
]  # fmt: skip
"""Ranks 0 to 6, each residue mod 4, empty tensors, and enough elements to fold a lowered grid."""

BROADCASTS: list[tuple[Shape, Shape]] = [
    *[(shape, shape) for shape in [(2, 4), (), (5,), (6,), (7,), (0, 4), (33, 68)]],
    *[
        pair
        for a, b in [
            ((2, 4), ()), ((2, 4), (1,)), ((2, 4), (4,)), ((2, 4), (2, 1)), ((3, 5), (5,)), ((3, 5), (3, 1)),
            ((3, 1), (1, 4)), ((2, 3, 4), (2, 1, 4)), ((2, 1, 3, 1, 2), (3, 1, 2, 1)), ((0, 4), (1, 4)),
        ]
        for pair in [(a, b), (b, a)]
    ],
]  # fmt: skip
"""Pairs of shapes, each broadcast pattern both ways round."""

ARITIES = [2, 1, 3, 7, 8, 9, 10, 15, 16, 17, 47, 48, 49]
"""Around the storage-buffer limits of common devices."""

_TYPE_LABELS = {
    "float": "f32", "float16": "f16", "int32": "i32", "int64": "i64", "uint32": "u32", "int8": "i8",
    "uint8": "u8", "bool": "bool",
}  # fmt: skip


def residues(base: int) -> list[int]:
    """An extent through every residue mod 4."""
    return list(dict.fromkeys([base, 1, 2, 3, 4, 5, 6, 7, 8]))


def extents(base: int, *more: int, empty: bool = True) -> list[int]:
    """An extent through every residue mod 4, around the usual tile sizes, and zero."""
    around_tiles = [15, 16, 17, 31, 32, 33, 63, 64, 65]
    return list(dict.fromkeys([*residues(base), *around_tiles, *more, *[0] * empty]))


def axes(rank: int, base: int = -1) -> list[int]:
    """Every axis, counted from both ends."""
    return list(dict.fromkeys([base, *range(-rank, rank)]))


def types(position: int = 0, opset: int = 21) -> Callable[[str], list[str]]:
    """The dtype twins of a standard op: those that its schema allows for the input at `position`."""

    def allowed(op: str) -> list[str]:
        schema = onnx.defs.get_schema(op, opset)
        names = schema.inputs[position].types
        return [text for name, text in _TYPE_LABELS.items() if f"tensor({name})" in names]

    return allowed
