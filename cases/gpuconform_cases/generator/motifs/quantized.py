"""Pairs of QuantizeLinear and DequantizeLinear, and a decoder's quantised layers."""

from gpuconform_cases.generator.draft import Draft
from gpuconform_cases.generator.motif import motif
from gpuconform_cases.generator.motifs.elementwise import activation, arithmetic, clip
from gpuconform_cases.generator.motifs.movement import along_an_axis, between_transposes, reshaped, sliced
from gpuconform_cases.graph import MS, Value

_WIDTH, _HEAD = 32, 16


def _parameters(d: Draft) -> list[Value | None]:
    dtype = d.pick("u8", "i8")
    zero = d.pick(0, 128, 100) if dtype == "u8" else d.pick(0, -128, 10)
    scale = d.constant(d.pick(0.03125, 0.125, 0.0078125), d.float_type)
    return [scale, d.constant(zero, dtype) if d.chance(0.9) else None]


def _pair(d: Draft, x: Value, parameters: list[Value | None]) -> Value:
    return d.node("DequantizeLinear", d.node("QuantizeLinear", x, *parameters), *parameters)


@motif(2, 3, 4, weight=3)
def between_pairs(d: Draft, x: Value) -> Value:
    parameters = _parameters(d)
    if d.chance(0.7):
        x = _pair(d, x, parameters)
    y = d.pick(activation, clip, arithmetic, along_an_axis, between_transposes, reshaped, sliced)(d, x)
    return _pair(d, y, d.pick(parameters, _parameters(d))) if d.chance(0.8) else y


@motif(2, 3, 4)
def per_axis(d: Draft, x: Value) -> Value:
    shape = d.shape(x)
    axis, dtype = d.axis(len(shape)), d.pick("u8", "i8")
    codes = d.pick(d.input, d.weights)(shape, -20, 20, dtype)
    zero = d.weights([shape[axis]], 0, 9, dtype) if d.chance(0.7) else None
    y = d.node("DequantizeLinear", codes, d.weights([shape[axis]], 0.05, 0.1), zero, axis=axis)
    return d.pick(between_transposes, reshaped, sliced, along_an_axis)(d, y)


@motif(2, 3)
def dequantized_weights(d: Draft, x: Value) -> Value:
    x, n, dtype = _widened(d, x), d.pick(4, 8, 5), d.pick("i4", "u4", "i8", "u8")
    per, layout = d.pick(((2, n), {"axis": 0, "block_size": _HEAD}), ((n,), {"axis": 1}), ((), {}))
    zero = d.weights(per, 0, 7, dtype) if d.chance(0.5) else None
    weights = d.node(
        "DequantizeLinear", d.weights((_WIDTH, n), -8, 15, dtype), d.weights(per, 0.01, 0.05), zero, **layout
    )
    y = d.node("MatMul", x, weights)
    return d.binary("Add", y, d.per_column(d.shape(y))) if d.chance(0.5) else y


def _widened(d: Draft, x: Value) -> Value:
    *leading, width = d.shape(x)
    if d.chance(0.5):
        return d.input((*[1] * len(leading), _WIDTH) if d.chance(0.5) else (*leading, _WIDTH))
    return d.node("MatMul", x, d.weights((width, _WIDTH)))


def _packed_product(d: Draft, x: Value, n: int, bits: int = 4) -> Value:
    codes, scales = (
        d.weights((n, 1, _WIDTH * bits // 8), 0, 255, "u8"),
        d.weights((n, 1), 0.2 / 2**bits, 0.5 / 2**bits),
    )
    zeros = d.weights((n, 1), 0, 255, "u8") if d.chance(0.08) else None
    bias = d.weights([n]) if d.chance(0.15) else None
    sizes = {"K": _WIDTH, "N": n, "bits": bits, "block_size": _WIDTH}
    return d.node(MS + "MatMulNBits", x, codes, scales, zeros, None, bias, **sizes)


def _normalised(d: Draft, x: Value) -> Value:
    shape, epsilon = d.shape(x), d.pick(0.001, 0.5)
    if d.chance(0.5):
        axis = d.mostly(-1, -2, len(shape) - 1)
        scale = d.weights(shape[axis:])
        return d.node("SimplifiedLayerNormalization", x, scale, axis=axis, epsilon=epsilon)
    skip, bias = d.operand(shape), d.weights([_WIDTH]) if d.chance(0.25) else None
    wanted = d.pick([True], [True, False, False, True])
    op = MS + "SkipSimplifiedLayerNormalization"
    return d.multiple(op, wanted, x, skip, d.weights([_WIDTH]), bias, epsilon=epsilon)[0]


@motif(2, 3)
def packed_layer(d: Draft, x: Value) -> Value:
    x, n = _widened(d, x), d.pick(4, 8, 5, 1)
    y = _packed_product(d, x, n, d.pick(4, 8))
    if d.chance(0.3):
        low = d.node("MatMul", d.node("MatMul", x, d.weights((_WIDTH, 4), -0.2, 0.2)), d.weights((4, n)))
        return d.binary("Add", y, d.binary("Mul", low, d.number(0.5, ())) if d.chance(0.5) else low)
    return d.binary("Add", y, d.per_column(d.shape(y)))


@motif(3, 3, 2, weight=1.5)
def gated_layer(d: Draft, x: Value) -> Value:
    x, n, bits = _normalised(d, _widened(d, x)), d.pick(8, 16, 5), d.mostly(4, 8)
    gate, up = _packed_product(d, x, n, bits), _packed_product(d, x, n, bits)
    return d.binary("Mul", d.binary("Mul", gate, d.node("Sigmoid", gate)), up)


@motif(3, 3, 2, weight=1.5)
def projections(d: Draft, x: Value) -> Value:
    x, bits = _normalised(d, _widened(d, x)), d.mostly(4, 8)
    widths = d.mostly((16, 8, 8), (8, 8, 8), (8, 16, 8), (8, 5, 5))
    return [_packed_product(d, x, n, bits) for n in widths][-1]


@motif(3)
def attention_of_normalised_heads(d: Draft, x: Value) -> Value:
    new, past = d.pick((1, 3), (3, 0), (2, 2))
    epsilon = d.pick(0.001, 0.5)

    def heads(count: int) -> Value:
        split = d.reshape(d.input((1, new, count * _HEAD)), d.pick([1, new, count, _HEAD], [1, -1, _HEAD]))
        scale = d.weights([_HEAD])
        y = d.node("SimplifiedLayerNormalization", split, scale, axis=-1, epsilon=d.mostly(epsilon, 0.25))
        return d.reshape(y, [1, new, count * _HEAD])

    query, key, value = heads(2), heads(1), d.input((1, new, _HEAD))
    caches = [d.input((1, 1, past, _HEAD)) if past else None for _ in range(2)]
    lengths = d.input([1], new + past - 1, new + past - 1, "i32"), d.constant([new + past], "i32")
    rotates = d.chance(0.8)
    angles = [d.weights((8, _HEAD // 2)) if rotates else None for _ in range(2)]
    options = {
        "do_rotary": int(rotates),
        "rotary_interleaved": d.mostly(None, 1),
        "scale": d.mostly(None, 0.5),
    }
    inputs = query, key, value, *caches, *lengths, *angles
    return d.multiple(
        MS + "GroupQueryAttention", [True] * 3, *inputs, num_heads=2, kv_num_heads=1, **options
    )[0]


@motif(2, 3, weight=0.5)
def quantized_twice(d: Draft, x: Value) -> Value:
    first = _parameters(d)
    second = [d.constant(d.pick(0.03125, 0.0625), d.float_type), first[1]]
    return _pair(d, _pair(d, x, first), d.mostly(second, first, _parameters(d)))


@motif(2, 3, weight=0.5)
def chosen_between_pairs(d: Draft, x: Value) -> Value:
    """A quantised value or a constant, as a mask is applied."""
    shape, parameters = d.shape(x), _parameters(d)
    choices = d.rng.sample([_pair(d, x, parameters), d.number(d.pick(-1.0, 0.0, 0.3, 20.0), shape)], 2)
    chosen = d.node("Where", d.input(shape, 0, 1, "bool"), *choices)
    return _pair(d, chosen, d.mostly(parameters, _parameters(d)))


@motif(2, 4, weight=0.5)
def float_layer_between_pairs(d: Draft, x: Value) -> Value:
    """A layer whose input and result are quantised, and whose weights and bias are not yet."""
    (_, width, *image), n = d.shape(x), d.pick(2, 4)
    x, bias = _pair(d, x, _parameters(d)), d.weights([n]) if d.chance(0.7) else None
    if image:
        y = d.node("Conv", x, d.weights((n, width, 1, 1)), bias)
    else:
        y = d.node("Gemm", x, d.weights((width, n)), bias)
    return _pair(d, y, _parameters(d))
