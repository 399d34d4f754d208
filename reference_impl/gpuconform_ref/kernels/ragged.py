"""Ragged batches, whose requests lie one after another on one axis. The host never reads a length."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.elementwise import elementwise, full
from gpuconform_ref.runtime.launch import launch, vector_width
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class RaggedRun(Kernel):
    template = "ragged_run.wgsl"
    width: int


@dataclass(frozen=True)
class Requests:
    count: int
    tokens: int
    bounds: Tensor | None = None
    """The first token of each request, and then the end of the last. None if all have one length."""

    @staticmethod
    def even(count: int, length: int) -> "Requests":
        return Requests(count, count * length)

    @staticmethod
    def between(bounds: Tensor, tokens: int) -> "Requests":
        fits = bounds.dtype is I32 and bounds.rank == 1 and bounds.size > bool(tokens)
        require(fits, "the cumulative lengths are not a list of int32 with an entry for each request")
        return Requests(bounds.size - 1, tokens, bounds)

    @property
    def uniforms(self) -> dict[str, int]:
        """What ragged.wgsl needs beside `bounds`."""
        return {"requests": self.count, "tokens": self.tokens}

    def lengths(self) -> Tensor:
        if not self.bounds:
            return full([self.count], self.tokens // max(self.count, 1), I32)
        return elementwise("max(end - first, 0)", first=self.bounds[:-1], end=self.bounds[1:])

    def check_counts(self, *counts: Tensor | None) -> None:
        fit = all(x.dtype is I32 and x.shape == (self.count,) for x in counts if x)
        require(fit, f"a list of lengths or counts is not one int32 for each of {self.count} requests")

    def run(
        self,
        tokens: Tensor,
        first: Tensor | int | None,
        count: int,
        past: Tensor | None = None,
        held: Tensor | None = None,
        limit: Tensor | None = None,
    ) -> Tensor:
        """`count` rows of each request from its row `first` on, as [requests, count, ...].

        A request's rows are its `past`, or the first `held` rows of that, and then its `tokens`. Others are
        zero, as are all after the first `limit` of a run. A `first` of None is the number of its tokens.
        """
        row = tokens.shape[1:]
        first = full([self.count], first, I32) if isinstance(first, int) else first
        self.check_counts(first, held, limit)
        fits = not past or (past.dtype, past.shape[0], past.shape[2:]) == (tokens.dtype, self.count, row)
        require(fits and tokens.shape[0] == self.tokens, "the state does not fit the tokens")
        out = Tensor.empty((self.count, count, *row), tokens.dtype)
        width = vector_width(math.prod(row), out)
        extents = {"count": count, "inner": math.prod(row) // width, "capacity": past.shape[1] if past else 0}
        launch(
            RaggedRun(width),
            {
                "bounds": self.bounds,
                "tokens": tokens,
                "past": past,
                "held": held,
                "first": first,
                "limit": limit,
            },
            {"out": out},
            self.uniforms | extents,
            threads=out.size // width,
            vectors=("tokens", "past", "out") if width == 4 else (),
        )
        return out

    def newest(self, tokens: Tensor, past: Tensor) -> Tensor:
        """The state that follows `past`: as many rows, which end at each request's last token."""
        return self.run(tokens, None, past.shape[1], past)


def check_capture(capacity: int, counts: Tensor | None) -> None:
    """Several ops record a request's first steps, so that a speculative decoder can take some back."""
    require(0 <= capacity <= 8, f"state_update_capacity is {capacity}")
    require(bool(capacity) == bool(counts), "capture_count goes with a positive state_update_capacity")


def while_active(counts: Tensor | None, active: Tensor | None) -> Tensor | None:
    """The steps to record, which are none if `active` holds a zero."""
    if not counts or not active:
        return counts
    return elementwise("select(count, 0, is_on == 0)", count=counts, is_on=active.reshape())
