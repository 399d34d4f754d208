"""Where a step's tokens stand in their caches, worked out on the device so that a decoder can be replayed."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import I32, U32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.indices import require_clear
from gpuconform_ref.kernels.ragged import Requests
from gpuconform_ref.runtime.context import once
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class DenseProgress(Kernel):
    template = "kv_progress.wgsl"


@dataclass(frozen=True)
class RaggedProgress(Kernel):
    template = "kv_progress_ragged.wgsl"


class Step(NamedTuple):
    """What the host knows of one step of a dense batch."""

    requests: int
    queries: int
    new_keys: int
    """0 if the cache is another layer's, and already holds the queries' positions."""
    capacity: int
    length: int
    """No request may be longer."""
    is_causal: int
    reach: int
    """How many positions a query sees, up to its own, or 0 for all."""
    window: int = 0
    """How many positions a windowed cache has to keep, or 0 if it keeps all."""


class Progress(NamedTuple):
    places: Tensor
    """[tokens, 4]: each one's request and position, and the start and the end of the keys that it sees."""
    slots: Tensor
    """[tokens]: where its key is written, as `Cache.write` takes them."""

    @property
    def positions(self) -> Tensor:
        """[tokens, 1], to broadcast over heads."""
        return self.places[:, 1:2]


@once
def dense_progress(
    last_keys: Tensor, length: Tensor, counts: Tensor | None, step: Step
) -> tuple[Progress, Tensor]:
    """With the marks [2, requests, 4] that kv_cache.wgsl reads, for the whole cache and a windowed one."""
    fit = all(x.dtype is I32 and x.size == step.requests for x in (last_keys, counts) if x)
    require(fit and length.dtype is I32, f"the sequence lengths are not int32 for a batch of {step.requests}")
    steps = max(step.queries, 1)
    tokens, invalid = step.requests * steps, Tensor.of(0, U32)
    places, slots, marks = (
        Tensor.empty(shape, I32) for shape in ((tokens, 4), [tokens], (2, step.requests, 4))
    )
    launch(
        DenseProgress(),
        {"last_keys": last_keys, "length": length, "counts": counts},
        {"places": places, "slots": slots, "marks": marks, "invalid": invalid},
        {"steps": steps, **step._asdict()},
        threads=tokens,
    )
    require_clear(
        invalid,
        "seqlens_k is outside [0, total_sequence_length), query_seqlens is out of range, "
        f"or a cache of {step.capacity} positions cannot hold the past",
    )
    used = step.requests * step.queries
    return Progress(places[:used], slots[:used]), marks


@once
def ragged_progress(
    requests: Requests,
    pasts: Tensor,
    pages: Tensor | None = None,
    page: int = 1,
    is_causal: int = 1,
    reach: int = 0,
) -> Progress:
    """`pages` is [requests, pages], and names the entry of a cache that holds each `page` positions."""
    requests.check_counts(pasts)
    places, slots = Tensor.empty((requests.tokens, 4), I32), Tensor.empty([requests.tokens], I32)
    extents = {"page": page, "pages": pages.shape[1] if pages else 0, "is_causal": is_causal, "reach": reach}
    launch(
        RaggedProgress(),
        {"bounds": requests.bounds, "pasts": pasts, "pages": pages},
        {"places": places, "slots": slots},
        requests.uniforms | extents,
        threads=requests.tokens,
    )
    return Progress(places, slots)
