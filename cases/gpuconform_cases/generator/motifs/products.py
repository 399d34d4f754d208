"""Products and convolutions, with what gets folded into them."""

from gpuconform_cases.generator.draft import EXTENTS, Draft
from gpuconform_cases.generator.motif import motif
from gpuconform_cases.generator.motifs.elementwise import activation
from gpuconform_cases.generator.motifs.norms import batch_norm
from gpuconform_cases.graph import Value


def _maybe_transposed(d: Draft, x: Value, rank: int) -> Value:
    while d.chance(0.4):
        x = d.node("Transpose", x, perm=d.mostly(d.permutation(rank), None))
    return x


def _maybe_scaled(d: Draft, x: Value) -> Value:
    if d.chance(0.75):
        return x
    return d.binary(d.pick("Mul", "Div"), x, d.number(d.pick(0.5, -2.0), d.shape(x)))


def _right_operand(d: Draft, shape: tuple[int, ...]) -> Value:
    """Of this shape, and at times the result of a Transpose."""
    if d.chance(0.6):
        return d.weights(shape) if d.chance(0.6) else d.operand(shape)
    perm = d.permutation(len(shape))
    return d.node("Transpose", d.operand(tuple(shape[perm.index(n)] for n in range(len(shape)))), perm=perm)


@motif(2, weight=4)
def gemm(d: Draft, x: Value) -> Value:
    a, flips = _maybe_transposed(d, x, 2), [d.pick(0, 0, 1) for _ in range(2)]
    m, k = d.shape(a)[:: -1 if flips[0] else 1]
    n = d.pick(k, *EXTENTS)
    b = _right_operand(d, (n, k) if flips[1] else (k, n))
    c = d.weights(d.pick((n,), (m, n), (m, 1), (1, n))) if d.chance(0.4) else None
    alpha, beta = (d.mostly(None, 0.5, 2.0) for _ in range(2))
    y = d.node("Gemm", a, b, c, transA=flips[0] or None, transB=flips[1] or None, alpha=alpha, beta=beta)
    if d.chance(0.3):
        y = d.binary(d.mostly("Sum", "Add"), y, d.operand(d.pick(*d.broadcasts((m, n)))))
    if d.chance(0.5):
        y = d.node("Transpose", y, perm=d.mostly([1, 0], [0, 1], None))
    return activation(d, y) if d.chance(0.4) else y


@motif(1, 2, 2, 3, 3, 4, weight=4)
def matmul(d: Draft, x: Value) -> Value:
    a = _maybe_scaled(d, _maybe_transposed(d, x, len(d.shape(x))))
    *leading, k = d.shape(a)
    n = d.pick(k, *EXTENTS)
    b = _right_operand(d, d.mostly((k, n), (*leading[:-1], k, n), (*leading[:-1], k, n), (k,), (1, k, n)))
    y = _maybe_scaled(d, d.node("MatMul", a, _maybe_scaled(d, b)))
    if d.chance(0.5):
        y = d.binary("Add", y, d.per_column(d.shape(y)))
    return activation(d, y) if d.chance(0.4) else y


@motif(2, 2, 3)
def normalised_product(d: Draft, x: Value) -> Value:
    k = d.shape(x)[-1]
    y = d.node("MatMul", x, d.weights((k, d.pick(k, *EXTENTS))))
    shape = d.shape(y)
    match d.pick("", "Reshape", "Transpose"):
        case "Reshape":
            y = d.reshape(
                y, d.pick(shape, shape[::-1], (-1, shape[-1]), (-1, shape[-1], 1), (1, shape[-1], -1))
            )
        case "Transpose":
            y = d.node("Transpose", y, perm=d.permutation(len(shape)))
    return batch_norm(d, y)


def _window(d: Draft, axes: int) -> dict[str, object]:
    pads = [1, *(d.pick(0, 1) for _ in range(2 * axes - 1))]
    key, padding = d.mostly(("pads", None), ("pads", pads), ("auto_pad", "VALID"))
    return {key: padding, "strides": d.mostly(None, [2] * axes)}


def _conv(d: Draft, x: Value) -> Value:
    _, channels, *image = d.shape(x)
    # Odd widths and lopsided padding, which one Conv shows by itself, are left to the catalogue.
    d.assume(channels <= 5 or channels % 4 == 0)
    group = d.mostly(1, channels)
    filters = d.pick(1, 2, 3, 4, 4) if group == 1 else group
    kernel = [min(extent, d.pick(1, 2, 3)) for extent in image]
    bias = d.weights([filters]) if d.chance(0.6) else None
    weights = d.weights((filters, channels // group, *kernel))
    return d.node("Conv", x, weights, bias, group=group, **_window(d, len(image)))


@motif(4, 4, 4, 3, weight=4)
def convolution(d: Draft, x: Value) -> Value:
    y = _conv(d, x)
    for _ in range(d.pick(0, 1, 1, 2, 3)):
        shape = d.shape(y)
        per_filter = (shape[1], *[1] * (len(shape) - 2))
        match d.pick("Add", "Mul", "norm", "residual", "activation", "activation"):
            case "norm":
                y = batch_norm(d, y)
            case "residual":
                y = d.binary("Add", y, d.operand(d.mostly(shape, *d.broadcasts(shape))))
            case "activation":
                y = activation(d, y)
            case op:
                y = d.binary(
                    op, y, d.weights(d.pick(per_filter, (1, *per_filter), d.pick(*d.broadcasts(shape))))
                )
    return y


@motif(4, 4, 3, weight=3)
def padded_window(d: Draft, x: Value) -> Value:
    axes = len(d.shape(x)) - 2
    before, after = ([0, 0, *(d.pick(0, 1, 1, 1, 2) for _ in range(axes))] for _ in range(2))
    before[d.axis(len(before))] = d.mostly(0, 1, -1)
    fill = d.mostly(None, 0.0, 1.0)
    value = None if fill is None else d.constant(fill, d.float_type)
    y = d.node("Pad", x, d.constant([*before, *after]), value, mode=d.mostly(None, "edge"))
    if d.chance(0.15):
        y = d.passed_on(y)
    kernel = [min(extent, d.pick(2, 3, 3)) for extent in d.shape(y)[2:]]
    match d.pick("Conv", "MaxPool", "AveragePool"):
        case "Conv":
            return _conv(d, y)
        case "MaxPool":
            return d.node("MaxPool", y, kernel_shape=kernel, **_window(d, axes))
    return d.node(
        "AveragePool", y, kernel_shape=kernel, count_include_pad=d.pick(None, 1), **_window(d, axes)
    )
