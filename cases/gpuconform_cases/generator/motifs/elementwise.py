"""Arithmetic that simplifies, and activations that are spelt out."""

import math

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.generator.motif import motif
from gpuconform_cases.graph import MS, Value

_PLAIN = ("Relu", "Relu", "Sigmoid", "Tanh", "Neg", "Abs", "Softplus", "Erf")


@motif(weight=2)
def activation(d: Draft, x: Value) -> Value:
    match d.pick("plain", "plain", "Clip", "LeakyRelu", "HardSigmoid", "Elu", "spelt out"):
        case "plain":
            return d.node(d.pick(*_PLAIN, *(["HardSwish", "Gelu"] if d.opset >= 20 else [])), x)
        case "Clip":
            return clip(d, x)
        case "HardSigmoid":
            return d.node("HardSigmoid", x, alpha=d.pick(None, 0.5), beta=d.pick(None, 0.25))
        case "spelt out":
            return d.pick(swish, gelu)(d, x)
        case op:
            return d.node(op, x, alpha=d.pick(None, 0.25, 2.0))


def clip(d: Draft, x: Value) -> Value:
    def limit(value: float | None) -> Value | None:
        if value is None:
            return None
        return d.constant(value, d.float_type) if d.chance(0.85) else d.input((), value - 0.1, value + 0.1)

    return d.node("Clip", x, limit(d.pick(0.0, -1.0, 0.5, None)), limit(d.pick(6.0, 1.0, 0.75, -0.5, None)))


@motif(weight=2)
def arithmetic(d: Draft, x: Value) -> Value:
    other = d.operand(d.pick(*d.broadcasts(d.shape(x))))
    return d.binary(d.pick("Add", "Add", "Mul", "Mul", "Sub", "Max", "Min", "Sum"), x, other)


@motif(0, 1, 2, 3)
def neutral(d: Draft, x: Value) -> Value:
    op, value = d.pick(("Add", 0.0), ("Sub", 0.0), ("Mul", 1.0), ("Div", 1.0), ("Pow", 1.0))
    return d.binary(op, x, d.number(value, d.shape(x)))


@motif(weight=2)
def passed_on(d: Draft, x: Value) -> Value:
    return d.passed_on(x)


@motif(0, 1, 2, 3, weight=2)
def reciprocal(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    divisor = d.pick(d.input, d.input, d.weights)(d.mostly(shape, *d.broadcasts(shape)), 0.5, 2)
    inverse = d.node("Div", d.number(1.0, shape), d.node("Sqrt", divisor) if d.chance(0.3) else divisor)
    return d.binary("Mul", inverse, d.passed_on(x) if d.chance(0.4) else x)


@motif(weight=0.3)
def integer_reciprocal(d: Draft, x: Value) -> Value:
    inverse = d.node("Div", d.constant(1, "i32"), d.input(d.shape(x), 1, 3, "i32"))
    whole = d.binary(d.mostly("Mul", "Add"), inverse, d.input(d.shape(x), -9, 9, "i32"))
    return d.node("Add", x, d.cast(whole, d.float_type))


@motif(weight=1.5)
def casts(d: Draft, x: Value) -> Value:
    for _ in range(d.pick(1, 1, 2, 3)):
        x = d.cast(x, d.pick("f32", "f16", "i32", "i64", "bool"))
    return d.cast(x, d.float_type)


@motif()
def clipped_twice(d: Draft, x: Value) -> Value:
    return clip(d, d.node("Relu", x) if d.chance(0.8) else clip(d, x))


@motif()
def negated_condition(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    flags = d.input(shape, 0, 1, "bool") if d.chance(0.5) else d.node("Less", x, d.input(shape))
    negated = d.node("Not", d.mostly(flags, d.node("Not", flags)) if d.chance(0.3) else flags)
    for _ in range(d.pick(1, 1, 2)):
        x = d.node("Where", negated, x, d.operand(d.mostly(shape, *d.broadcasts(shape))))
    return x


@motif()
def twins(d: Draft, x: Value) -> Value:
    """Two nodes that are the same, or differ in one attribute or constant."""
    shape, kind = d.shape(x), d.pick("alpha", "axis", "constant", "order")

    def twin() -> Value:
        match kind:
            case "alpha":
                return d.node("LeakyRelu", x, alpha=d.pick(None, 0.01, 0.5))
            case "axis":
                return d.node("Softmax", x, axis=d.pick(None, 0, -1))
            case "constant":
                return d.node("Add", x, d.number(2.0, shape))
        return d.node("Sub", *d.rng.sample([x, d.constant(1.0, d.float_type)], 2))

    return d.node("Mul", twin(), twin())


@motif()
def swish(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    scaled = d.binary("Mul", x, d.number(1.702, shape)) if d.chance(0.5) else x
    y = d.binary("Mul", d.mostly(x, scaled), d.node(d.mostly("Sigmoid", "HardSigmoid"), scaled))
    return d.binary("Mul", y, d.operand(d.mostly(shape, *d.broadcasts(shape)))) if d.chance(0.4) else y


@motif()
def gated_halves(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    axis = d.mostly(-1, d.axis(len(shape)))
    d.assume(shape[axis] % 2 == 0)
    gate, linear = d.rng.sample(
        d.multiple("Split", [True] * 2, x, d.constant([shape[axis] // 2] * 2), axis=axis), 2
    )
    return d.binary("Mul", d.binary("Mul", gate, d.node("Sigmoid", gate)), linear)


@motif(weight=2)
def gelu(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    if d.chance(0.4):
        x = d.binary("Add", x, d.per_column(shape))
        if d.chance(0.4):
            return d.node(MS + d.pick("Gelu", "FastGelu"), x)
    curve = _tanh_curve(d, x, shape) if d.chance(0.5) else _erf_curve(d, x, shape)
    gate = d.binary("Add", curve, d.number(1.0, shape))
    factors = d.mostly([x, gate], [gate, x])
    if d.chance(0.35):
        return d.binary("Mul", d.binary("Mul", *factors), d.number(0.5, shape))
    return d.binary("Mul", d.binary("Mul", factors[0], d.number(0.5, shape)), factors[1])


def _erf_curve(d: Draft, x: Value, shape: tuple[int, ...]) -> Value:
    return d.node("Erf", d.binary("Div", x, d.number(math.sqrt(2), shape)))


def _tanh_curve(d: Draft, x: Value, shape: tuple[int, ...]) -> Value:
    def times(value: Value, factor: float) -> Value:
        return d.binary("Mul", value, d.number(factor, shape))

    slope = math.sqrt(2 / math.pi)
    if d.chance(0.5):
        cube = d.node("Pow", x, d.number(3.0, shape))
        return d.node("Tanh", times(d.binary("Add", x, times(cube, 0.044715)), slope))
    bend = d.binary("Add", d.binary("Mul", times(x, 0.044715), x), d.number(1.0, shape))
    return d.node("Tanh", d.binary("Mul", times(x, slope), bend))


@motif(weight=0.2)
def relabelled_twice(d: Draft, x: Value) -> Value:
    labels = d.input(d.shape(x), 0, 4, "i64")
    for _ in range(2):
        keys, values = d.rng.sample(range(5), 3), d.rng.choices(range(5), k=3)
        table = {"keys_int64s": keys, "values_int64s": values, "default_int64": d.pick(-1, 0, 3)}
        labels = d.node("ai.onnx.ml.LabelEncoder", labels, **table)
    return d.node("Add", x, d.cast(labels, d.float_type))
