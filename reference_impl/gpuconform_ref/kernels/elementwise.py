"""One WGSL expression over broadcast operands. Copies, casts and fills are maps too."""

from collections.abc import Iterable, Sequence

from gpuconform_ref.dtypes import DType
from gpuconform_ref.errors import require
from gpuconform_ref.runtime.map import launch_map
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor, broadcast_shape


def elementwise(
    expression: str, into: DType | Tensor | None = None, /, **operands: Tensor | Uniform
) -> Tensor:
    """Evaluate `expression` at each element, as in `elementwise("x * gain + y", x=x, y=y, gain=0.5)`.

    `into` is the result's type (by default the first tensor's), or a tensor or view to fill. Numbers
    travel as uniforms. `i` is the element's row-major index, and `add_T(` stands for the `scalar/`
    function of the first tensor's kind.
    """
    tensors = {name: value for name, value in operands.items() if isinstance(value, Tensor)}
    scalars = {name: value for name, value in operands.items() if not isinstance(value, Tensor)}
    if isinstance(into, Tensor):
        out = into
    else:
        shape = broadcast_shape(*(tensor.shape for tensor in tensors.values()))
        out = Tensor.empty(shape, into or next(iter(tensors.values())).dtype)
    kind = next(iter(tensors.values()), out).dtype.kind
    inputs = {name: tensor.expand(*out.shape) for name, tensor in tensors.items()}
    launch_map(expression.replace("_T(", f"_{kind}("), inputs, out, scalars)
    return out


def copy(source: Tensor, into: Tensor | None = None) -> Tensor:
    """Copy into a new dense tensor, or broadcast into a view of one that no other node holds yet."""
    return elementwise("x", into, x=source)


def cast(source: Tensor, dtype: DType) -> Tensor:
    if source.dtype is dtype:
        return source
    return elementwise(f"{source.dtype.kind}_to_{dtype.kind}(x)", dtype, x=source)


def full(shape: Iterable[int], value: float, dtype: DType) -> Tensor:
    """A read-only view of one value. `copy` it to get a tensor that can be written to."""
    return Tensor.of(value, dtype).expand(*shape)


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    """A dispatch for each part, so their number is not bound by the device's bindings."""
    first = parts[0]
    axis = first.axis(axis)
    across = {(part.dtype, part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}
    require(len(across) == 1, f"the inputs differ in type, or in shape off axis {axis}")
    length = sum(part.shape[axis] for part in parts)
    out = Tensor.empty((*first.shape[:axis], length, *first.shape[axis + 1 :]), first.dtype)
    start = 0
    for part in parts:
        copy(part, out.slice(axis, start, start + part.shape[axis]))
        start += part.shape[axis]
    return out
