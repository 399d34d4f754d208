"""Classical machine learning: feature extraction and decision trees."""

import numpy as np

from gpuconform_cases.family import family
from gpuconform_cases.graph import Graph, Value
from gpuconform_cases.values import Shape, uniform

_ML = "ai.onnx.ml."


@family("Binarizer", threshold=[None, 0.5, -1.0], shape=[(4, 8), (7,)], values=["ties", "normal"])
def level(g: Graph, threshold: float | None, shape: Shape) -> Value:
    return g.node(_ML + g.op, g.input("f32", shape), threshold=threshold)


@family("ArrayFeatureExtractor", dtype=["f32", "i64"], shape=[(3, 5), (5,), (2, 3, 5)], count=[4, 1, 7])
def columns(g: Graph, dtype: str, shape: Shape, count: int) -> Value:
    return g.node(_ML + g.op, g.input(dtype, shape), g.input("i64", [count], uniform(0, 4)))


@family(
    "TfIdfVectorizer",
    mode=["TF", "IDF", "TFIDF"],
    shape=[(2, 20), (20,), (3, 1), (40, 20)],
    lengths=[(1, 3), (2, 2), (1, 1)],
    skips=[0, 2],
    dtype=["i64", "i32"],
)
def ngrams(g: Graph, mode: str, shape: Shape, lengths: tuple[int, int], skips: int, dtype: str) -> Value:
    return g.node(
        g.op,
        g.input(dtype, shape, uniform(0, 2)),
        mode=mode,
        min_gram_length=lengths[0],
        max_gram_length=lengths[1],
        max_skip_count=skips,
        pool_int64s=[0, 2, *(0, 1), *(2, 2), *(1, 0, 2)],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[0, 1, 2, 3, 4],
        weights=[0.5, 2.0, 1.5, 0.25, 3.0],
    )


@family(
    "TreeEnsemble",
    aggregate={"sum": 1, "average": 0, "min": 2, "max": 3},
    mode={"leq": 0, "lt": 1, "gte": 2, "gt": 3, "eq": 4, "neq": 5},
    rows=[17, 150],
    targets=[2, 3],
    values=["ties", "normal"],
)
def forest(g: Graph, aggregate: int, mode: int, rows: int, targets: int) -> Value:
    """A tree of two nodes and a stump, whose five leaves feed the targets.

    No oracle can judge post_transform: the CPU provider swaps softmax and logistic, and onnx.reference
    ignores both.
    """
    return g.node(
        _ML + g.op,
        g.input("f32", (rows, 3)),
        n_targets=targets,
        aggregate_function=aggregate,
        tree_roots=[0, 2],
        nodes_featureids=[0, 2, 1],
        nodes_modes=np.full(3, mode, np.uint8),
        nodes_splits=np.array([0.5, -1, 0], np.float32),
        nodes_truenodeids=[1, 0, 3],
        nodes_trueleafs=[0, 1, 1],
        nodes_falsenodeids=[2, 1, 4],
        nodes_falseleafs=[1, 1, 1],
        leaf_targetids=[0, 1, 0, 0, targets - 1],
        leaf_weights=np.array([1.5, -2, 0.25, 3, -0.5], np.float32),
    )
