"""Hashes of the n-grams that end at each token, over a dense or a ragged batch."""

from dataclasses import dataclass

from gpuconform_ref.dtypes import I32
from gpuconform_ref.errors import require
from gpuconform_ref.kernels.checked import INTEGERS, common_type
from gpuconform_ref.kernels.elementwise import elementwise, full
from gpuconform_ref.kernels.ngrams import Segments, mix_ngrams
from gpuconform_ref.kernels.ragged import Requests, check_capture
from gpuconform_ref.registry import MICROSOFT, Results, op_in
from gpuconform_ref.tensor import Tensor


@dataclass(frozen=True)
class _Hasher:
    multipliers: Tensor
    vocab_sizes: Tensor
    offsets: Tensor | None
    end_id: Tensor | None
    order: int
    heads: int
    pad_id: int
    resets: int

    def __call__(
        self, ids: Tensor, requests: Requests, past: Tensor | None, segments: Segments
    ) -> tuple[Tensor, Tensor]:
        """The hashes, and the past that they were made with."""
        given = (ids, past, self.multipliers, self.vocab_sizes, self.offsets, self.end_id)
        dtype = common_type(INTEGERS, *filter(None, given))
        require(2 <= self.order <= self.multipliers.size, f"max_ngram_size is {self.order}")
        held, table = (requests.count, self.order - 1), (self.order - 1, self.heads)
        require(all(x.shape == held for x in (past, segments.past) if x), f"a past is not {list(held)}")
        require(
            segments.ids.size == ids.size if segments.ids else not segments.past, "segment_ids do not fit"
        )
        filler = self.end_id.reshape() if self.end_id else Tensor.of(self.pad_id, dtype)
        past, resets = past or filler.expand(*held), bool(self.resets and self.end_id)
        hashes = elementwise(
            "add_T(select(x_t(), mod_T(x, size), less_T(x_t(), size)), offset)",
            x=mix_ngrams(ids, requests, past, self.multipliers, filler, resets, segments)[..., None],
            size=self.vocab_sizes.reshape(*table),
            offset=self.offsets.reshape(*table) if self.offsets else full([], 0, dtype),
        )
        return hashes.reshape(ids.size, self.vocab_sizes.size), past


@op_in(MICROSOFT)
def NGramHashMapping(
    input_ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    past_ids: Tensor | None = None,
    head_offsets: Tensor | None = None,
    eos_token_id: Tensor | None = None,
    segment_ids: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
) -> Results:
    require(input_ids.rank == 2, f"the ids have rank {input_ids.rank}, not 2")
    attributes = max_ngram_size, n_head_per_ngram, pad_id, reset_on_eos
    hasher = _Hasher(multipliers, vocab_sizes, head_offsets, eos_token_id, *attributes)
    ids, requests = input_ids.reshape(input_ids.size), Requests.even(*input_ids.shape)
    hashes, past = hasher(ids, requests, past_ids, Segments(segment_ids, None))
    return hashes.reshape(*input_ids.shape, vocab_sizes.size), requests.newest(ids, past)


@op_in(MICROSOFT)
def VarlenNGramHashMapping(
    ids: Tensor,
    multipliers: Tensor,
    vocab_sizes: Tensor,
    cumulative_sequence_length: Tensor,
    past_ids: Tensor | None = None,
    head_offsets: Tensor | None = None,
    eos_token_id: Tensor | None = None,
    segment_ids: Tensor | None = None,
    past_segment_ids: Tensor | None = None,
    capture_count: Tensor | None = None,
    *,
    max_ngram_size: int,
    n_head_per_ngram: int,
    pad_id: int,
    reset_on_eos: int = 0,
    state_update_capacity: int = 0,
) -> Results:
    require(ids.rank == 1, f"the ids have rank {ids.rank}, not 1")
    check_capture(state_update_capacity, capture_count)
    attributes = max_ngram_size, n_head_per_ngram, pad_id, reset_on_eos
    hasher = _Hasher(multipliers, vocab_sizes, head_offsets, eos_token_id, *attributes)
    requests = Requests.between(cumulative_sequence_length, ids.size)
    hashes, past = hasher(ids, requests, past_ids, Segments(segment_ids, past_segment_ids))
    segments = segment_ids and past_segment_ids and requests.newest(segment_ids, past_segment_ids)
    states = capture_count and _first_states(
        ids, requests, past, capture_count, state_update_capacity, pad_id
    )
    return hashes, requests.newest(ids, past), segments, states


def _first_states(
    ids: Tensor, requests: Requests, past: Tensor, counts: Tensor, capacity: int, pad_id: int
) -> Tensor:
    """The last ids after each of a request's first tokens, as [requests, capacity, ids]."""
    requests.check_counts(counts)
    held = past.shape[1]
    run = requests.run(ids, 1, capacity + held - 1, past)
    return elementwise(
        "select(pad, id, slot < min(count, length))",
        id=run.view((requests.count, capacity, held), (run.strides[0], 1, 1)),
        pad=Tensor.of(pad_id, ids.dtype),
        slot=Tensor.of(range(capacity), I32)[:, None],
        count=counts[:, None, None],
        length=requests.lengths()[:, None, None],
    )
