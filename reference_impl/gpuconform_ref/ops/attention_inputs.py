"""What the decoders' attention ops do to a step's tokens before they attend."""

from typing import NamedTuple

from gpuconform_ref.dtypes import F32, I32
from gpuconform_ref.errors import InvalidModel, require
from gpuconform_ref.kernels.attention import token_heads
from gpuconform_ref.kernels.elementwise import elementwise, full
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.kernels.rotation import Rotation
from gpuconform_ref.tensor import Shape, Tensor


class Heads(NamedTuple):
    """Each is [tokens, heads, width]."""

    q: Tensor
    k: Tensor
    v: Tensor
    both: Tensor | None = None
    """The queries and then the keys, if one view holds them."""

    @staticmethod
    def of(query: Tensor, key: Tensor | None, value: Tensor | None, heads: int, groups: int) -> "Heads":
        """Without keys and values, `query` packs all three."""
        require_together("key and value", key, value)
        if key and value:
            return Heads(token_heads(query, heads), token_heads(key, groups), token_heads(value, groups))
        packed, split = token_heads(query, heads + 2 * groups), heads + groups
        return Heads(packed[:, :heads], packed[:, heads:split], packed[:, split:], packed[:, :split])

    def normed(
        self, q_weight: Tensor | None, k_weight: Tensor | None, q_epsilon: float, k_epsilon: float
    ) -> "Heads":
        require_together("q_norm_weight and k_norm_weight", q_weight, k_weight)
        if not q_weight:
            return self
        q, k = (
            normalize(x, 2, weight, epsilon=epsilon, centred=False, dtype=F32).y
            for x, weight, epsilon in ((self.q, q_weight, q_epsilon), (self.k, k_weight, k_epsilon))
        )
        return Heads(q, k, self.v)

    def rotated(self, rotation: Rotation | None, positions: Tensor, origin: Shape = ()) -> "Heads":
        """`positions` is [requests, steps], and `origin` has a stride for each of those axes."""
        if not rotation:
            return self

        def turned(x: Tensor) -> Tensor:
            if not x.size:
                return x
            steps = x.reshape(*positions.shape, *x.shape[1:])
            return rotation(steps, positions[..., None], F32, origin and (*origin, 0)).reshape(*x.shape)

        if not self.both:
            return Heads(turned(self.q), turned(self.k), self.v)
        both, heads = turned(self.both), self.q.shape[1]
        return Heads(both[:, :heads], both[:, heads:], self.v)


def require_together(names: str, *inputs: Tensor | None) -> None:
    require(all(inputs) or not any(inputs), f"{names} go together")


def rotation_of(
    do_rotary: int, cos: Tensor | None, sin: Tensor | None, interleaved: int, offset: int = 0
) -> Rotation | None:
    if not do_rotary:
        return None
    if not cos or not sin or cos.rank != 2:
        raise InvalidModel("do_rotary needs a cos_cache and a sin_cache of rank 2")
    return Rotation(cos, sin, interleaved, offset)


def sink_of(head_sink: Tensor | None, smooth_softmax: int) -> Tensor | None:
    return head_sink or (full([1], 0, F32) if smooth_softmax == 1 else None)


def reach_of(local_window_size: int) -> int:
    require(local_window_size == -1 or local_window_size > 0, f"local_window_size is {local_window_size}")
    return max(local_window_size, 0)


def selection(indices: Tensor, counts: Tensor, ends: Tensor) -> Tensor:
    """The first `counts` of each token's `indices` as far as they lie below its end, and else -1."""
    fits = indices.rank == 2 and counts.shape == indices.shape[:1] and indices.dtype is counts.dtype is I32
    require(fits, "selected_indices and selected_counts are not int32 with a row for each token")
    kept = "select(-1, index, i32(i % slots) < count && index < end)"
    return elementwise(kept, index=indices, count=counts[:, None], end=ends, slots=indices.shape[1])


def selects_with_window(attention_mode: str, selected_kv_source: str) -> bool:
    """Whether a token also attends to its local window."""
    require(
        attention_mode in ("selected_only", "local_plus_selected"), f"attention_mode is {attention_mode!r}"
    )
    require(selected_kv_source in ("main", "auxiliary"), f"selected_kv_source is {selected_kv_source!r}")
    return attention_mode == "local_plus_selected"


def auxiliary_pair(key: Tensor | None, value: Tensor | None, is_shared: int) -> tuple[Tensor, Tensor]:
    value = value or (key if is_shared else None)
    if not key or not value:
        raise InvalidModel(
            "an auxiliary source needs auxiliary_key, and auxiliary_value unless that is shared"
        )
    return key, value
