"""The kernel of the rotary embeddings, which looks up each position's angles itself."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import U32, DType
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.indices import require_clear
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.walk import walk_of
from gpuconform_ref.tensor import Shape, Tensor


@dataclass(frozen=True)
class Rotate(Kernel):
    template = "rotation.wgsl"
    interleaved: bool
    width: int


class Rotation(NamedTuple):
    """Tables with a row for each position, and the channels of a head that they turn."""

    cos: Tensor
    sin: Tensor
    interleaved: int = 0
    offset: int = 0
    has_both_halves: bool = False
    """Whether the tables have a column for each channel, and not for each pair."""

    def __call__(
        self, x: Tensor, positions: Tensor | None, dtype: DType, origin: Shape = (), *, checked: bool = True
    ) -> Tensor:
        """`x` is [..., width], and `positions` broadcast to its other axes.

        `origin` has a stride for each of those, and says from which row a position counts. Unless they are
        `checked`, positions beyond the tables leave their heads as they are.
        """
        cos, sin, *_ = self
        require(cos.rank > 1 and cos.shape == sin.shape, "the shapes of the cosines and sines do not fit")
        (*heads, channels), columns = x.shape, cos.shape[-1]
        pairs = columns // 2 if self.has_both_halves else columns
        require(
            0 <= self.offset <= channels - 2 * pairs, f"{pairs} pairs do not fit a head of width {channels}"
        )
        out, rows = Tensor.empty(x.shape, dtype), math.prod(cos.shape[:-1])
        width = vector_width(math.gcd(channels, self.offset, 2 * pairs if self.interleaved else pairs), out)
        invalid = Tensor.of(0, U32) if positions and checked and out.size else None
        launch(
            Rotate(bool(self.interleaved), width),
            {"x": x, "cosines": cos, "sines": sin, "positions": positions and positions.expand(*heads)},
            {"out": out, "invalid": invalid},
            {
                "origin_walk": walk_of(tuple(heads), origin or (0,) * len(heads)),
                "steps": channels // width,
                "offset": self.offset,
                "pairs": pairs,
                "rows": rows,
                "columns": columns,
            },
            threads=out.size // width,
            vectors=("x", "out", *(() if self.interleaved else ("cosines", "sines"))) if width == 4 else (),
        )
        if invalid:
            require_clear(invalid, f"a position is outside of the {rows} that the rotary tables have")
        return out
