"""The indexers that choose what a sparse attention reads, over a dense or a ragged batch.

Each folds every `ratio` tokens into one entry, and keeps the entries that score best against a query. Under
the policy qsa an entry is their mean. Under csa it is a gated mean that takes in the tokens before them too.
"""

from dataclasses import dataclass

from gpuconform_ref.dtypes import BOOL, F32, I32
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.kernels.attention import token_heads
from gpuconform_ref.kernels.elementwise import cast, concatenate, elementwise, full
from gpuconform_ref.kernels.gather import take
from gpuconform_ref.kernels.indexer import Folding, list_best, merge_lists, plan_folding
from gpuconform_ref.kernels.kv_progress import ragged_progress
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.kernels.normalize import normalize
from gpuconform_ref.kernels.ragged import Requests, check_capture, while_active
from gpuconform_ref.kernels.reduce import reduce
from gpuconform_ref.kernels.rotation import Rotation
from gpuconform_ref.kernels.scan import scan
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.kernels.sort import argsort
from gpuconform_ref.registry import MICROSOFT, Results, Unused, op_in
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class _Pooling:
    """The inputs that only csa has."""

    gates: Tensor
    bias: Tensor
    head_weights: Tensor
    positions: Tensor
    held: Tensor


@dataclass(frozen=True)
class _Indexer:
    query_weight: Tensor
    key_weight: Tensor
    cos: Tensor
    sin: Tensor
    policy: str
    ratio: int
    token_budget: int
    index_topk: int
    epsilon: float
    scale: float | None
    head_weight_scale: float | None

    def __post_init__(self) -> None:
        require(self.policy in ("qsa", "csa"), f"policy_mode is {self.policy!r}")
        require(
            self.ratio > 0 and self.best > 0, "compress_ratio, token_budget or index_topk is not positive"
        )
        require(not self.token_budget % self.ratio, "token_budget is not a multiple of compress_ratio")

    @property
    def width(self) -> int:
        return self.query_weight.size

    @property
    def best(self) -> int:
        """The entries that a query selects."""
        return self.index_topk if self.policy == "csa" else self.token_budget // self.ratio

    def split(self, query: Tensor, key: Tensor | None) -> tuple[Tensor, Tensor]:
        """Queries [tokens, heads, width] and keys [tokens, ...]. Without `key`, that is the last head."""
        heads = token_heads(query, query.shape[-1] // max(self.width, 1))
        require(key or self.policy == "qsa", "csa needs its keys apart from the queries")
        return (heads, token_heads(key, 1)[:, 0]) if key else (heads[:, :-1], heads[:, -1])

    def prepared(self, x: Tensor, weight: Tensor, requests: Tensor, positions: Tensor) -> Tensor:
        """Normalised and rotated. `requests` and `positions` broadcast to all axes of `x` but the last."""
        if self.policy == "csa":
            rotation = Rotation(self.cos, self.sin, interleaved=1, offset=self.width - 2 * self.cos.shape[-1])
        else:
            rotation = Rotation(self.cos, self.sin, has_both_halves=True)
        if self.cos.rank == 3:
            positions = elementwise("i32(rows) * n + at", n=requests, at=positions, rows=self.cos.shape[1])
        normed = normalize(x, -1, weight, epsilon=self.epsilon, centred=False, dtype=F32).y
        return rotation(normed, positions, F32, checked=False)

    def means(self, keys: Tensor, starts: Tensor) -> Tensor:
        """The entries of qsa, from keys [requests, entries × ratio, width] and their first positions."""
        blocks = keys.reshape(keys.shape[0], keys.shape[1] // self.ratio, self.ratio, self.width)
        total = reduce("sum", blocks, [2], keepdims=False, dtype=F32)
        return self._entries(elementwise("x / count", x=total, count=float(self.ratio)), starts)

    def gated_means(self, keys: Tensor, gates: Tensor, bias: Tensor, first: Tensor, starts: Tensor) -> Tensor:
        """The entries of csa. Keys and gates have one window more, which is absent if `first` is negative."""
        requests, windows = keys.shape[0], keys.shape[1] // self.ratio - 1
        row, shape = 2 * self.width, (requests, windows, 2, self.ratio, self.width)
        require(bias.shape == (self.ratio, row), f"position_bias has shape {list(bias.shape)}")
        # An entry takes the first half of each row in the window before, and the second half in its own.
        strides = (keys.strides[0], self.ratio * row, self.ratio * row + self.width, row, 1)
        logits = elementwise(
            "select(gate + bias, -infinity(), first < 0 && i % each < window)",
            F32,
            gate=gates.view(shape, strides),
            bias=bias.reshape(self.ratio, 2, self.width).move_axis(1, 0),
            first=first[:, None, None, None, None],
            each=windows * self.ratio * row,
            window=self.ratio * self.width,
        )
        shares = softmax(logits.reshape(requests, windows, 2 * self.ratio, self.width), 2).reshape(*shape)
        terms = elementwise(
            "select(share * x, 0.0, is_nan(share))", share=shares, x=keys.view(shape, strides)
        )
        return self._entries(reduce("sum", terms, [2, 3], keepdims=False), starts)

    def _entries(self, pooled: Tensor, starts: Tensor) -> Tensor:
        return self.prepared(pooled, self.key_weight, _counting(pooled.shape[0])[:, None], starts)

    def entries_seen(self, positions: Tensor, count: Tensor) -> Tensor:
        return elementwise("min((at + 1) / i32(ratio), count)", at=positions, count=count, ratio=self.ratio)

    def select(
        self,
        q: Tensor,
        entries: Tensor,
        owners: Tensor,
        positions: Tensor,
        seen: Tensor,
        head_weights: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """For each token, the best of the first `seen` entries of its owner, or their tokens; and how many.

        Under qsa, `seen` counts tokens, and those of the last, incomplete block are selected too.
        """
        (tokens, heads, _), (requests, count, _) = q.shape, entries.shape
        q = self.prepared(q, self.query_weight, owners[:, None], positions[:, None])
        # Every query meets every request's entries, which costs less than a copy of them for each token.
        products = matmul(q, entries.reshape(requests * count, self.width).permute(1, 0), F32)
        gain = self.width**-0.5 if self.scale is None else self.scale
        if head_weights:
            gain *= heads**-0.5 if self.head_weight_scale is None else self.head_weight_scale
        weights = head_weights.reshape(tokens, heads, 1) if head_weights else 1.0
        scores = reduce("sum", elementwise("max(x, 0.0) * weight", x=products, weight=weights), [1])
        own = elementwise("i32(i * requests) + n", n=owners, requests=requests)
        span = self.ratio if self.policy == "qsa" else 1
        scores = elementwise(
            "select(-infinity(), gain * x, i32(i % count) < seen / i32(span))",
            x=take(scores.reshape(tokens * requests, count), own),
            seen=seen[:, None],
            gain=gain,
            count=count,
            span=span,
        )
        return list_best(scores, seen, self.best, span)


@op_in(MICROSOFT)
def SparseAttentionIndexer(
    query: Tensor,
    key: Tensor | None,
    query_norm_weight: Tensor,
    key_norm_weight: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    mask: Tensor | None,
    past_key: Tensor,
    gate: Tensor | None = None,
    position_bias: Tensor | None = None,
    head_weights: Tensor | None = None,
    position_ids: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    past_proj_buffer: Tensor | None = None,
    *,
    policy_mode: str,
    compress_ratio: int,
    epsilon: float = 1e-6,
    head_weight_scale: float | None = None,
    index_topk: int = 0,
    scale: float | None = None,
    token_budget: int = 0,
) -> Results:
    if past_sequence_length:
        raise Unsupported("a cache of fixed capacity is not implemented")
    attributes = policy_mode, compress_ratio, token_budget, index_topk, epsilon, scale, head_weight_scale
    indexer = _Indexer(query_norm_weight, key_norm_weight, cos_cache, sin_cache, *attributes)
    pooling = _pooling(policy_mode, gate, position_bias, head_weights, position_ids, past_proj_buffer)
    require(query.rank == past_key.rank == 3, "the queries and the past keys need rank 3")
    (batch, steps, _), past, ratio = query.shape, past_key.shape[1], compress_ratio
    (q, keys), requests = indexer.split(query, key), Requests.even(batch, steps)
    owners = _counting(batch)[:, None].expand(batch, steps).reshape(requests.tokens)
    if pooling:
        buffer = pooling.held
        require(buffer.rank == 4 and buffer.shape[0] == 2, "past_proj_buffer does not hold keys and gates")
        folded = ratio if buffer.shape[2] >= ratio else 0
        closed = (buffer.shape[2] - folded + steps) // ratio
        pairs = (keys, buffer[0]), (pooling.gates, buffer[1])
        windows = [requests.run(new, folded - ratio, (closed + 1) * ratio, old) for new, old in pairs]
        starts = Tensor.of(range(past * ratio, (past + closed) * ratio, ratio), I32)
        fresh = indexer.gated_means(
            windows[0], windows[1], pooling.bias, Tensor.of([folded - ratio], I32), starts
        )
        entries = present = concatenate([past_key, cast(fresh, past_key.dtype)], 1)
        dropped = max(folded + (closed - 1) * ratio, 0)
        rows = buffer.shape[2] + steps - dropped
        held = concatenate([requests.run(new, dropped, rows, old)[None] for new, old in pairs], 0)
        seen = indexer.entries_seen(pooling.positions, full([], past + closed, I32))
        selected, _ = indexer.select(q, entries, owners, pooling.positions, seen, pooling.head_weights)
        return selected.reshape(batch, steps, indexer.best), present, held

    present = concatenate([past_key, keys.reshape(batch, steps, indexer.width)], 1)
    total = past + steps
    is_visible = cast(cast(mask, BOOL), I32).expand(batch, total) if mask else full((batch, total), 1, I32)
    # Blocks are made of the visible tokens alone, so those are numbered afresh, and back at the end.
    visible = cast(argsort(is_visible, descending=True), I32)
    whole = visible[:, : total // ratio * ratio]
    rows_of = elementwise("i32(total) * n + at", n=_counting(batch)[:, None], at=whole, total=total)
    entries = indexer.means(take(present.reshape(batch * total, indexer.width), rows_of), whole[:, ::ratio])
    positions = Tensor.of(range(past, total), I32).expand(batch, steps).reshape(requests.tokens)
    seen = scan("add", is_visible, 1)[:, past:].reshape(requests.tokens)
    numbers, _ = indexer.select(q, entries, owners, positions, seen, None)
    places = elementwise("i32(total) * n + max(at, 0)", n=owners[:, None], at=numbers, total=total)
    selected = elementwise(
        "select(at, -1, n < 0)", at=take(visible.reshape(batch * total), places), n=numbers
    )
    return selected.reshape(batch, steps, selected.shape[1]), present


@op_in(MICROSOFT)
def PackedSparseAttentionIndexer(
    query: Tensor,
    key: Tensor | None,
    query_norm_weight: Tensor,
    key_norm_weight: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    cumulative_sequence_lengths: Tensor,
    past_sequence_lengths: Tensor,
    gate: Tensor | None,
    position_bias: Tensor | None,
    head_weights: Tensor | None,
    position_ids: Tensor | None,
    past_key_state: Tensor,
    past_kv_buffer: Tensor,
    past_gate_buffer: Tensor | None,
    past_state_lengths: Tensor,
    capture_count: Tensor | None = None,
    state_update_active: Tensor | None = None,
    *,
    policy_mode: str,
    compress_ratio: int,
    state_capacity: int,
    epsilon: float = 1e-6,
    head_weight_scale: float | None = None,
    index_topk: int = 0,
    scale: float | None = None,
    state_update_capacity: int = 0,
    token_budget: int = 0,
    # These two concern only the inputs that follow `state_update_active`, which are refused.
    indexshare_state_policy: Unused[str] = "default",
    max_output_entries: Unused[int] = 0,
) -> Results:
    attributes = policy_mode, compress_ratio, token_budget, index_topk, epsilon, scale, head_weight_scale
    indexer = _Indexer(query_norm_weight, key_norm_weight, cos_cache, sin_cache, *attributes)
    pooling = _pooling(policy_mode, gate, position_bias, head_weights, position_ids, past_gate_buffer)
    check_capture(state_update_capacity, capture_count)
    (q, keys), ratio = indexer.split(query, key), compress_ratio
    requests = Requests.between(cumulative_sequence_lengths, q.shape[0])
    wanted = (requests.count, state_capacity, indexer.width)
    require(past_key_state.shape == wanted, f"past_key_state does not have shape {list(wanted)}")
    places = ragged_progress(requests, past_sequence_lengths).places
    owners, positions = places[:, 0], pooling.positions if pooling else places[:, 1]
    lengths = requests.lengths()
    step = plan_folding(
        past_state_lengths, lengths, past_sequence_lengths, ratio, state_capacity, bool(pooling)
    )

    # As many entries are made as any request could close, and each takes as many as it has closed.
    most = min(-(-requests.tokens // ratio), state_capacity)
    pairs = [(keys, past_kv_buffer), *([(pooling.gates, pooling.held)] if pooling else [])]
    rows = [
        requests.run(new, step.first, (most + bool(pooling)) * ratio, old, step.held) for new, old in pairs
    ]
    starts = elementwise("(n + at) * i32(ratio)", n=step.entries[:, None], at=_counting(most), ratio=ratio)
    if pooling:
        fresh = indexer.gated_means(rows[0], rows[1], pooling.bias, step.first, starts)
    else:
        fresh = indexer.means(rows[0], starts)
    entries = _appended(past_key_state, fresh, step)
    held = [_still_held(old, new, requests, step) for new, old in pairs]

    closed = take(step.state[:, 0], owners)
    seen = elementwise(
        "select(0, seen, status == 0)",
        seen=indexer.entries_seen(positions, closed) if pooling else elementwise("at + 1", at=positions),
        status=take(step.status, owners),
    )
    selected = indexer.select(q, entries, owners, positions, seen, pooling.head_weights if pooling else None)
    limit = while_active(capture_count, state_update_active)
    captured = limit and _first_steps(keys, requests, entries, step, ratio, limit, state_update_capacity)
    return *selected, entries, held[0], held[1] if pooling else None, step.state, captured, None, step.status


@op_in(MICROSOFT)
def PackedSparseAttentionIndexerMerge(
    base_indices: Tensor,
    base_counts: Tensor,
    base_row_indices: Tensor,
    range_starts: Tensor | None = None,
    range_ends: Tensor | None = None,
    additional_indices: Tensor | None = None,
    additional_counts: Tensor | None = None,
    *,
    max_output_entries: int,
    policy_mode: str,
) -> Results:
    given = [bool(x) for x in (range_starts, range_ends, additional_indices, additional_counts)]
    wanted = [policy_mode == "append_range"] * 2 + [policy_mode == "append_indices"] * 2
    ends = range_ends or additional_counts
    if given != wanted or not ends:
        raise InvalidModel(f"the inputs do not fit policy_mode {policy_mode!r}")
    lists = [(base_indices, base_counts), *([(additional_indices, ends)] if additional_indices else [])]
    fit = all(x.rank == 2 and x.shape[:1] == counts.shape for x, counts in lists)
    require(
        fit and all(x.shape == ends.shape for x in (base_row_indices, range_starts) if x), "the shapes differ"
    )
    require(max_output_entries > 0, f"max_output_entries is {max_output_entries}")
    base = base_indices, base_counts, base_row_indices
    return merge_lists(base, additional_indices, range_starts, ends, max_output_entries)


def _pooling(policy: str, *inputs: Tensor | None) -> _Pooling | None:
    given = [x for x in inputs if x]
    if len(given) != (len(inputs) if policy == "csa" else 0):
        raise InvalidModel(
            "csa needs the gates, their bias and buffer, head_weights and position_ids; qsa none"
        )
    if not given:
        return None
    gate, bias, head_weights, positions, held = given
    return _Pooling(
        token_heads(gate, 1)[:, 0], bias, head_weights, cast(positions, I32).reshape(positions.size), held
    )


def _appended(state: Tensor, fresh: Tensor, step: Folding) -> Tensor:
    """`state` with each request's newly closed entries, which are the first of `fresh`."""
    (requests, count, width), capacity = fresh.shape, state.shape[1]
    moved = Requests.even(requests, count).run(
        fresh.reshape(requests * count, width), elementwise("-n", n=step.entries), capacity
    )
    return elementwise(
        "select(old, fresh, first <= at && at < end)",
        old=state,
        fresh=moved,
        at=_counting(capacity)[:, None],
        first=step.entries[:, None, None],
        end=step.state[:, :1, None],
    )


def _still_held(buffer: Tensor, rows: Tensor, requests: Requests, step: Folding) -> Tensor:
    """`buffer` with the rows that later entries need at its start."""
    kept = requests.run(rows, step.dropped, buffer.shape[1], buffer, step.held)
    slots, counts = _counting(buffer.shape[1])[:, None], step.state[:, 1:, None]
    return elementwise("select(old, kept, slot < count)", old=buffer, kept=kept, slot=slots, count=counts)


def _first_steps(
    keys: Tensor, requests: Requests, entries: Tensor, step: Folding, ratio: int, limit: Tensor, count: int
) -> Tensor:
    """What each request's first tokens add to its state: the entry that one closes, or else its key."""
    capacity, slots, held = entries.shape[1], _counting(count), step.held[:, None]
    closed = elementwise(
        "n * i32(capacity) + min(first + (held + slot) / i32(ratio), i32(capacity) - 1)",
        n=_counting(requests.count)[:, None],
        first=step.entries[:, None],
        held=held,
        slot=slots,
        capacity=capacity,
        ratio=ratio,
    )
    return elementwise(
        "select(key, entry, (held + slot + 1) % i32(ratio) == 0 && slot < min(limit, length))",
        key=requests.run(keys, 0, count, limit=limit),
        entry=take(entries.reshape(requests.count * capacity, keys.shape[1]), closed),
        held=held[..., None],
        slot=slots[:, None],
        limit=limit[:, None, None],
        length=requests.lengths()[:, None, None],
        ratio=ratio,
    )


def _counting(count: int) -> Tensor:
    return Tensor.of(range(count), I32)
