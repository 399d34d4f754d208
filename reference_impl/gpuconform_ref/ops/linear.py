"""Matrix products and determinants."""

from gpuconform_ref.errors import Unsupported, require
from gpuconform_ref.kernels.determinant import determinant
from gpuconform_ref.kernels.matmul import matmul
from gpuconform_ref.registry import Node, op
from gpuconform_ref.tensor import Tensor


def require_one_type(*tensors: Tensor | None) -> None:
    dtypes = list(dict.fromkeys(tensor.dtype for tensor in tensors if tensor is not None))
    require(len(dtypes) == 1, f"the inputs mix the types {dtypes}")


@op
def MatMul(a: Tensor, b: Tensor) -> Tensor:
    require_one_type(a, b)
    out = matmul(a[None] if a.rank == 1 else a, b[:, None] if b.rank == 1 else b)
    if a.rank == 1:
        out = out[..., 0, :]
    return out[..., 0] if b.rank == 1 else out


@op
def Gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    node: Node,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require_one_type(a, b, c)
    fits = b.rank == 2 and (a.rank >= 1 if node.opset >= 29 else a.rank == 2)
    require(fits, f"A and B must be matrices, not {list(a.shape)} and {list(b.shape)}")
    if not a.dtype.is_float and (alpha != 1 or beta not in (0, 1)):
        raise Unsupported("scaling an integer product is not implemented")
    a = a.move_axis(-1, -2) if transA and a.rank > 1 else a
    b = b.permute(1, 0) if transB else b
    shape = (*a.shape[:-1], b.shape[1])
    bias = c and c.expand(*shape)
    out = matmul(a[None] if a.rank == 1 else a, b, bias=bias if beta else None, alpha=alpha, beta=beta)
    return out.reshape(*shape)


@op
def Det(x: Tensor) -> Tensor:
    require(x.rank >= 2 and x.shape[-1] == x.shape[-2], f"{list(x.shape)} does not hold square matrices")
    return determinant(x)
