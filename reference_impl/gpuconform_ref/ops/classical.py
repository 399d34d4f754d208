"""Classical machine learning: feature extraction and decision trees."""

import graphlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gpuconform_ref.dtypes import F32, I32, I64
from gpuconform_ref.errors import InvalidModel, Unsupported, require
from gpuconform_ref.kernels.activations import activate
from gpuconform_ref.kernels.checked import FLOATS, INTEGERS, NUMBERS, common_type, map_over
from gpuconform_ref.kernels.elementwise import cast, elementwise
from gpuconform_ref.kernels.gather import gather
from gpuconform_ref.kernels.ngrams import Gram, count_ngrams
from gpuconform_ref.kernels.softmax import softmax
from gpuconform_ref.kernels.trees import Forest, score
from gpuconform_ref.registry import ML, Unused, op, op_in
from gpuconform_ref.tensor import Tensor, ints

_MEMBER = 6
_AVERAGE, _SUM, _MIN, _MAX = range(4)
_COMBINE = {_AVERAGE: "add", _SUM: "add", _MIN: "min", _MAX: "max"}
_NONE, _SOFTMAX, _LOGISTIC = range(3)


@op_in(ML)
def Binarizer(x: Tensor, *, threshold: float = 0.0) -> Tensor:
    kind = x.dtype.kind
    return map_over(NUMBERS, f"bool_to_{kind}(less_f32(level, {kind}_to_f32(x)))", x=x, level=threshold)


@op_in(ML)
def ArrayFeatureExtractor(x: Tensor, indices: Tensor) -> Tensor:
    return gather(x[None] if x.rank == 1 else x, indices.reshape(indices.size), -1)


@op
def TfIdfVectorizer(
    x: Tensor,
    *,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    common_type(INTEGERS, x)
    require(mode in ("TF", "IDF", "TFIDF"), f"mode is {mode!r}, not TF, IDF or TFIDF")
    require(x.rank in (1, 2), f"the input has rank {x.rank}, not 1 or 2")
    require(0 < min_gram_length <= max_gram_length and max_skip_count >= 0, "a length is out of range")
    grams = [
        pool_int64s[at : at + size]
        for size, (start, end) in enumerate(pairwise([*ngram_counts, len(pool_int64s)]), 1)
        for at in range(start, end, size)
    ]
    require(len(grams) == len(ngram_indexes), f"{len(grams)} n-grams have {len(ngram_indexes)} indexes")
    require(min(ngram_indexes, default=-1) >= 0, "ngram_indexes is empty or negative")
    columns: list[list[Gram]] = [[] for _ in range(max(ngram_indexes) + 1)]
    for gram, column in zip(grams, ngram_indexes, strict=True):
        if min_gram_length <= len(gram) <= max_gram_length:
            columns[column].append(gram)
    counts = count_ngrams(cast(x[None] if x.rank == 1 else x, I64), columns, max_skip_count)
    if mode != "TF":
        # Weights go by output column, as in onnxruntime and onnx.reference.
        require(not weights or len(weights) >= len(columns), "an output column has no weight")
        weighted = "weight * min(count, 1.0)" if mode == "IDF" else "weight * count"
        counts = elementwise(weighted, count=counts, weight=Tensor.of(weights[: len(columns)] or 1, F32))
    return counts.reshape(*x.shape[:-1], len(columns))


@op_in(ML)
def TreeEnsemble(
    x: Tensor,
    *,
    n_targets: int,
    tree_roots: Sequence[int],
    nodes_featureids: Sequence[int],
    nodes_modes: Tensor,
    nodes_splits: Tensor,
    nodes_truenodeids: Sequence[int],
    nodes_trueleafs: Sequence[int],
    nodes_falsenodeids: Sequence[int],
    nodes_falseleafs: Sequence[int],
    leaf_targetids: Sequence[int],
    leaf_weights: Tensor,
    nodes_missing_value_tracks_true: Sequence[int] = (),
    nodes_hitrates: Unused[Tensor | None] = None,
    membership_values: Tensor | None = None,
    aggregate_function: int = _SUM,
    post_transform: int = _NONE,
) -> Tensor:
    dtype = common_type(FLOATS, x, nodes_splits, leaf_weights)
    require(x.rank == 2, f"the input has rank {x.rank}, not 2")
    require(aggregate_function in _COMBINE, f"there is no aggregate_function {aggregate_function}")
    if post_transform not in (_NONE, _SOFTMAX, _LOGISTIC):
        raise Unsupported(f"post_transform {post_transform} is not implemented")
    modes, members = ints(nodes_modes), membership_values or Tensor.of(np.nan, dtype)
    count, leaves = len(modes), len(leaf_targetids)
    columns = [
        _within("a feature", nodes_featureids, x.shape[1]),
        _within("a mode", modes, _MEMBER + 1),
        nodes_missing_value_tracks_true or [0] * count,
        _first_members(modes, members),
        _children(nodes_falsenodeids, nodes_falseleafs, count, leaves),
        _children(nodes_truenodeids, nodes_trueleafs, count, leaves),
    ]
    require({*map(len, columns), nodes_splits.size} == {count}, "the nodes' attributes differ in length")
    require(leaf_weights.size == leaves, "the leaves' attributes differ in length")
    try:
        graphlib.TopologicalSorter(dict(enumerate(zip(*columns[-2:], strict=True)))).prepare()
    except graphlib.CycleError:
        raise InvalidModel("a tree has a cycle") from None
    forest = Forest(
        Tensor.of(_within("a root", tree_roots, count), I32),
        Tensor.of(columns, I32).permute(1, 0),
        nodes_splits,
        members,
        Tensor.of(_within("a target", leaf_targetids, n_targets), I32),
        leaf_weights,
    )
    scores = score(x, forest, n_targets, _COMBINE[aggregate_function])
    if aggregate_function == _AVERAGE:
        scores = elementwise("div_f32(total, trees)", total=scores, trees=float(len(tree_roots)))
    if post_transform == _SOFTMAX:
        return softmax(scores, -1, dtype)
    return activate("Sigmoid", scores, dtype=dtype) if post_transform == _LOGISTIC else cast(scores, dtype)


def _within(what: str, ids: Sequence[int], count: int) -> Sequence[int]:
    require(all(0 <= n < count for n in ids), f"{what} is outside 0 to {count - 1}")
    return ids


def _children(ids: Sequence[int], is_leaf: Sequence[int], nodes: int, leaves: int) -> list[int]:
    require(len(ids) == len(is_leaf), "the nodes' attributes differ in length")
    pairs = list(zip(ids, is_leaf, strict=True))
    require(all(0 <= n < (leaves if leaf else nodes) for n, leaf in pairs), "a branch leads nowhere")
    return [-1 - n if leaf else n for n, leaf in pairs]


def _first_members(modes: Sequence[int], members: Tensor) -> list[int]:
    ends = np.flatnonzero(np.isnan(members.host()))
    require(len(ends) >= modes.count(_MEMBER), "a set in membership_values is missing or has no closing NaN")
    starts = iter([0, *(ends + 1)])
    return [next(starts) if mode == _MEMBER else 0 for mode in modes]
