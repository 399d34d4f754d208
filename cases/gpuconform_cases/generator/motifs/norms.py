"""Normalisations that are spelt out, or have a sum before them."""

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.generator.motif import motif
from gpuconform_cases.graph import MS, Value
from gpuconform_cases.values import Shape


def _axes(d: Draft, rank: int) -> list[int]:
    return d.mostly([-1], [rank - 1], [0], [-2], [-2, -1], [-1, -2], list(range(rank)))


def _root(d: Draft, x: Value, shape: Shape, axes: list[int]) -> Value:
    squares = d.node("Pow", x, d.number(2.0, shape)) if d.chance(0.9) else d.node("Mul", x, x)
    mean = d.reduce("ReduceMean", squares, axes, keepdims=int(d.chance(0.9)))
    return d.node("Sqrt", d.binary("Add", mean, d.number(d.pick(0.001, 0.25), shape)))


def _affine(d: Draft, shape: Shape, axes: list[int]) -> Value:
    return d.weights([shape[axis] for axis in axes]) if d.chance(0.4) else d.per_column(shape)


@motif(2, 3, 3, 4, weight=2)
def layer_norm(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    axes = _axes(d, len(shape))
    mean = d.reduce("ReduceMean", x, axes, keepdims=int(d.chance(0.9)))
    centred = d.binary("Sub", x, mean)
    root = _root(d, centred, shape, axes if d.chance(0.9) else _axes(d, len(shape)))
    y = d.binary("Div", centred if d.chance(0.8) else d.binary("Sub", x, mean), root)
    return d.binary("Add", d.binary("Mul", y, _affine(d, shape, axes)), _affine(d, shape, axes))


@motif(2, 3, 3, 4, weight=2)
def rms_norm(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    axes = _axes(d, len(shape))
    y = d.binary("Div", x, _root(d, x, shape, axes))
    return d.binary("Mul", y, _affine(d, shape, axes))


@motif(3, 3, 3, 2, weight=2)
def skip_norm(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    d.assume(shape[-1] > 2)
    if d.chance(0.5):
        x = d.binary("Add", x, d.per_column(shape))
    total = d.binary("Add", x, d.operand(d.mostly(shape, *d.broadcasts(shape))))
    axis = d.mostly(-1, len(shape) - 1, 1, -2)
    if d.chance(0.2):
        return d.node("SimplifiedLayerNormalization", total, d.weights(shape[axis:]), axis=axis, epsilon=0.01)
    scale, bias = d.weights(shape[axis:]), d.weights(shape[axis:]) if d.chance(0.8) else None
    wanted = d.mostly([True], [True, True], [True, False, True])
    epsilon = d.pick(None, 0.25)
    return d.multiple("LayerNormalization", wanted, total, scale, bias, axis=axis, epsilon=epsilon)[0]


@motif(3, 3, 2)
def biased_product_into_skip_norm(d: Draft, x: Value) -> Value:
    width = d.pick(4, 8, 5)
    product = d.node("MatMul", x, d.weights((d.shape(x)[-1], width)))
    shape = d.shape(product)
    terms = d.rng.sample([d.binary("Add", product, d.per_column(shape)), d.operand(shape)], 2)
    scale, shift = d.weights([width]), d.weights([width]) if d.chance(0.7) else None
    wanted = d.mostly([True], [True, False, False, True])
    return d.multiple(MS + "SkipLayerNormalization", wanted, *terms, scale, shift, epsilon=0.01)[0]


@motif(2, 3, 4)
def masked_softmax(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    masked = d.binary("Add", x, d.operand(d.pick(*d.broadcasts(shape))))
    return d.node("Softmax", masked, axis=d.mostly(-1, d.axis(len(shape))))


def batch_norm(d: Draft, x: Value) -> Value:
    statistics = [d.weights(d.shape(x)[1:2], 0.5, 2) for _ in range(4)]
    return d.node("BatchNormalization", x, *statistics, epsilon=d.pick(None, 0.25))
