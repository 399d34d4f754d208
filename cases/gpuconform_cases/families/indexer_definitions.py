"""What the indexers of sparse attention compute.

Both policies fold each run of tokens into one key, and give each query the keys that score best. `qsa`
averages a run and selects its tokens. `csa` pools it with the run before under a softmax, and selects
the key.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuconform_cases.case import Array
from gpuconform_cases.definitions import defines
from gpuconform_cases.families import ragged
from gpuconform_cases.families.arguments import filled
from gpuconform_cases.families.attention_math import softmax
from gpuconform_cases.families.gate_math import rms_norm
from gpuconform_cases.graph import MS


@dataclass(frozen=True)
class _Indexer:
    """For one request."""

    query_weight: Array
    key_weight: Array
    cos: Array
    sin: Array
    attributes: dict[str, Any]

    @classmethod
    def of(cls, request: int, given: Sequence[Array], attributes: dict[str, Any]) -> "_Indexer":
        cos, sin = (table[request] if table.ndim == 3 else table for table in given[2:])
        return cls(given[0], given[1], cos, sin, attributes)

    @property
    def ratio(self) -> int:
        return int(self.attributes["compress_ratio"])

    def placed(self, x: Array, weight: Array, position: int) -> Array:
        """Normalised, then rotated."""
        y = rms_norm(x, weight, self.attributes.get("epsilon", 1e-6))
        cos, sin = self.cos[position], self.sin[position]
        if self.attributes["policy_mode"] == "qsa":
            first, second = np.split(y[..., : len(cos)], 2, axis=-1)
            y[..., : len(cos)] = y[..., : len(cos)] * cos + np.concatenate([-second, first], -1) * sin
        else:
            real, imaginary = y[..., -2 * len(cos) :: 2], y[..., 1 - 2 * len(cos) :: 2]
            real[:], imaginary[:] = real * cos - imaginary * sin, imaginary * cos + real * sin
        return y

    def stored(self, key: Array) -> Array:
        """A cached f16 key is rounded before it is scored, which can change the order of close scores.

        Inputs arrive widened, so the type shows only in the digits of the weights.
        """
        is_half = np.array_equal(self.key_weight, self.key_weight.astype(np.float16))
        return key.astype(np.float16).astype(np.float64) if is_half else key

    def best(self, query: Array, position: int, keys: Array, weights: Array | None = None) -> Array:
        heads = self.placed(query.reshape(-1, len(self.query_weight)), self.query_weight, position)
        matches = np.maximum(heads @ keys.reshape(-1, heads.shape[1]).T, 0) * self.attributes.get("scale", 1)
        if weights is not None:
            matches *= weights[:, None] * self.attributes.get("head_weight_scale", 1)
        count = self.attributes.get("index_topk") or self.attributes["token_budget"] // self.ratio
        return np.argsort(-matches.sum(0), kind="stable")[:count]

    def tokens(self, query: Array, position: int, keys: Array, visible: Array) -> Array:
        """Those of the best runs, then those of the unfinished one."""
        whole = len(visible) // self.ratio * self.ratio
        runs = visible[:whole].reshape(-1, self.ratio)
        return np.concatenate([runs[self.best(query, position, keys[: len(runs)])].ravel(), visible[whole:]])

    def compressed(self, pending: Array, held: int, bias: Array, first: int) -> tuple[list[Array], Array]:
        """New keys from entry `first` on, and what stays pending.

        `pending` stacks keys and gates. Its first `held` tokens come from earlier calls.
        """
        ratio, width = self.ratio, len(self.key_weight)
        keys: list[Array] = []
        for start in range(ratio if held >= ratio else 0, pending.shape[1] - ratio + 1, ratio):
            slots = pending[:, start : start + ratio, width:] + [0 * bias[:, width:], bias[:, width:]]
            if start:
                before = pending[:, start - ratio : start, :width] + [0 * bias[:, :width], bias[:, :width]]
                slots = np.concatenate([before, slots], axis=1)
            pooled = (slots[0].T * softmax(slots[1].T)).sum(-1)
            keys.append(self.stored(self.placed(pooled, self.key_weight, (first + len(keys)) * ratio)))
        return keys, pending[:, max(pending.shape[1] // ratio - 1, 0) * ratio :]


def _selection(rows: Sequence[Array], attributes: dict[str, Any]) -> Array:
    capacity = attributes.get("index_topk") or attributes["token_budget"] + attributes["compress_ratio"] - 1
    return np.array([[*row, *[-1] * (capacity - len(row))] for row in rows], np.int32)


def _apart(query: Array, key: Array | None, width: int) -> tuple[Array, Array]:
    return (query[..., :-width], query[..., -width:]) if key is None else (query, key)


@defines(MS + "SparseAttentionIndexer")
def _dense(query: Array, key: Array | None, *given: Any, **attributes: Any) -> list[Array]:
    mask, past, gate, bias, weights, positions, _, buffer = filled(given, 12)[4:]
    query, key = _apart(query, key, len(given[0]))
    rows, presents, buffers = [], [], []
    for b in range(len(query)):
        indexer = _Indexer.of(b, given[:4], attributes)
        ratio, cached = indexer.ratio, past.shape[1]
        if gate is None:
            present = np.concatenate([past[b], key[b]])
            for position, one in enumerate(query[b], cached):
                visible = np.arange(position + 1) if mask is None else np.flatnonzero(mask[b, : position + 1])
                runs = visible[: len(visible) // ratio * ratio].reshape(-1, ratio)
                keys = [indexer.placed(present[run].mean(0), indexer.key_weight, run[0]) for run in runs]
                rows.append(indexer.tokens(one, position, np.array(keys), visible))
        else:
            pending = np.concatenate([buffer[:, b], [key[b], gate[b]]], axis=1)
            keys, pending = indexer.compressed(pending, buffer.shape[2], bias, cached)
            present = np.vstack([past[b], *keys])
            buffers.append(pending)
            for one, position, weight in zip(query[b], positions[b], weights[b], strict=True):
                rows.append(indexer.best(one, position, present[: (position + 1) // ratio], weight))
        presents.append(present)
    selected = _selection(rows, attributes).reshape(*query.shape[:2], -1)
    return [selected, np.stack(presents), *([np.stack(buffers, axis=1)] if buffers else [])]


@defines(MS + "PackedSparseAttentionIndexer")
def _packed(query: Array, key: Array | None, *given: Any, **attributes: Any) -> list[Array | None]:
    bounds, pasts, gate, bias, weights, positions, *state, captured, active = filled(given, 16)[4:]
    entries, key_buffer, gate_buffer, lengths = copy.deepcopy(state)
    query, key = _apart(query, key, len(given[0]))
    updates = np.zeros((len(entries), attributes.get("state_update_capacity", 0), entries.shape[2]))
    rows = []
    for b, span in enumerate(ragged.spans(bounds)):
        indexer = _Indexer.of(b, given[:4], attributes)
        ratio, (cached, held) = indexer.ratio, lengths[b]
        pending = np.concatenate([key_buffer[b, :held], key[span]])[None]
        if gate is None:
            runs = pending[0, : pending.shape[1] // ratio * ratio].reshape(-1, ratio, key.shape[1])
            keys = [
                indexer.stored(indexer.placed(run.mean(0), indexer.key_weight, entry * ratio))
                for entry, run in enumerate(runs, cached)
            ]
            pending = pending[:, len(runs) * ratio :]
        else:
            pending = np.concatenate([pending, [np.concatenate([gate_buffer[b, :held], gate[span]])]])
            keys, pending = indexer.compressed(pending, held, bias, cached)
            gate_buffer[b, : pending.shape[1]] = pending[1]
        key_buffer[b, : pending.shape[1]] = pending[0]
        entries[b, cached : cached + len(keys)] = np.reshape(keys, (-1, entries.shape[2]))
        lengths[b] = cached + len(keys), pending.shape[1]
        recorded = 0 if captured is None or (active is not None and not active.item()) else captured[b]
        for step, t in enumerate(range(span.start, span.stop)):
            position = pasts[b] + step if gate is None else positions[t]
            seen = entries[b, : min((position + 1) // ratio, lengths[b, 0])]
            if gate is None:
                rows.append(indexer.tokens(query[t], position, seen, np.arange(position + 1)))
            else:
                rows.append(indexer.best(query[t], position, seen, weights[t]))
            if step < min(recorded, updates.shape[1]):
                updates[b, step] = key[t] if (position + 1) % ratio else seen[-1]
    counts = np.array([len(row) for row in rows], np.int32)
    return [_selection(rows, attributes), counts, entries, key_buffer, gate_buffer, lengths, updates]
