"""Packs a kernel's run-time values. Each field starts on 16 bytes, so there is no layout to compute."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuconform_ref.errors import Unsupported
from gpuconform_ref.runtime.walk import MAX_AXES, Walk

Uniform = int | float | tuple[int, ...] | tuple[float, ...] | Walk
"""An int is a u32 (`i32(u.name)` gets a negative one back); a tuple of up to four is a vec4 of i32 or f32."""

_WORD = 0xFFFFFFFF
_MOST_UNROLLED_AXES = 4


def form_of(value: Uniform, *, is_hot: bool = False) -> str:
    """What a shader may rely on: the WGSL type, and for a walk two more words, which shader.wgsl explains.

    Only a walk that `is_hot`, taken for every element, is worth a shader for each form.
    """
    if isinstance(value, Walk):
        if not is_hot or len(value.axes) > _MOST_UNROLLED_AXES:
            return "Walk any scattered"
        rank, (extent, stride) = len(value.axes), value.axes[-1]
        return f"Walk {rank} {'scattered' if extent % 4 and rank > 1 else 'even' if stride else 'same'}"
    if isinstance(value, tuple):
        return "vec4<f32>" if any(isinstance(part, float) for part in value) else "vec4<i32>"
    return "f32" if isinstance(value, float) else "u32"


def pack(values: Mapping[str, Uniform]) -> bytes:
    return b"".join(_pack_one(value) for value in values.values())


def _pack_one(value: Uniform) -> bytes:
    if isinstance(value, Walk):
        if len(value.axes) > MAX_AXES:
            raise Unsupported(f"views of more than {MAX_AXES} axes are not implemented")
        rows = [(value.offset, len(value.axes)), *reversed(value.axes)]
        return b"".join(struct.pack("2I8x", a & _WORD, b & _WORD) for a, b in rows).ljust(
            16 * (MAX_AXES + 1), b"\0"
        )
    return _pack_numbers(value if isinstance(value, tuple) else (value,))


def _pack_numbers(parts: Sequence[Any]) -> bytes:
    if any(isinstance(part, float) for part in parts):
        return np.array(parts, np.float32).tobytes().ljust(16, b"\0")
    return struct.pack(f"{len(parts)}I", *(int(part) & _WORD for part in parts)).ljust(16, b"\0")
