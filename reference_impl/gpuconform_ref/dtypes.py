"""The element types: how each is stored, and the WGSL type that kernels compute it in."""

from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from gpuconform_ref.errors import Unsupported

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    bits: int = field(repr=False)
    kind: str = field(repr=False)
    """What it is computed as: f32, i32, u32, i64, u64 or bool."""
    numpy: np.dtype[Any] = field(repr=False)

    def __repr__(self) -> str:
        return self.name

    @property
    def wgsl(self) -> str:
        """A 64-bit integer is a pair of words, the low one first."""
        return "vec2<u32>" if self.bits == 64 else self.kind

    @property
    def is_float(self) -> bool:
        return self.kind == "f32"

    @property
    def computed(self) -> "DType":
        """The type that holds this one's intermediate values without narrowing them."""
        return next(dtype for dtype in ALL if dtype.name == self.kind)

    def bytes_for(self, count: int) -> int:
        return (count * self.bits + 7) // 8

    def encode(self, values: Array) -> Array:
        """The bytes that hold `values` on the device."""
        raw = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if self.bits >= 8:
            return raw
        fields = np.unpackbits(raw[:, None], axis=1, count=self.bits, bitorder="little")
        return np.packbits(fields, bitorder="little")

    def decode(self, data: memoryview, count: int) -> Array:
        if self.bits >= 8:
            return np.frombuffer(data, self.numpy, count)
        fields = np.unpackbits(np.frombuffer(data, np.uint8), count=count * self.bits, bitorder="little")
        return np.packbits(fields.reshape(count, self.bits), axis=1, bitorder="little")[:, 0].view(self.numpy)


F32 = DType("f32", 32, "f32", np.dtype(np.float32))
F16 = DType("f16", 16, "f32", np.dtype(np.float16))
BF16 = DType("bf16", 16, "f32", np.dtype(ml_dtypes.bfloat16))
I64 = DType("i64", 64, "i64", np.dtype(np.int64))
U64 = DType("u64", 64, "u64", np.dtype(np.uint64))
I32 = DType("i32", 32, "i32", np.dtype(np.int32))
U32 = DType("u32", 32, "u32", np.dtype(np.uint32))
I16 = DType("i16", 16, "i32", np.dtype(np.int16))
U16 = DType("u16", 16, "u32", np.dtype(np.uint16))
I8 = DType("i8", 8, "i32", np.dtype(np.int8))
U8 = DType("u8", 8, "u32", np.dtype(np.uint8))
I4 = DType("i4", 4, "i32", np.dtype(ml_dtypes.int4))
U4 = DType("u4", 4, "u32", np.dtype(ml_dtypes.uint4))
I2 = DType("i2", 2, "i32", np.dtype(ml_dtypes.int2))
U2 = DType("u2", 2, "u32", np.dtype(ml_dtypes.uint2))
BOOL = DType("bool", 8, "bool", np.dtype(np.bool_))
E4M3 = DType("e4m3", 8, "f32", np.dtype(ml_dtypes.float8_e4m3fn))
E2M1 = DType("e2m1", 4, "f32", np.dtype(ml_dtypes.float4_e2m1fn))

ALL = (F32, F16, BF16, I64, U64, I32, U32, I16, U16, I8, U8, I4, U4, I2, U2, BOOL)
READ_ONLY = (E4M3, E2M1)
"""Weights come in these. A kernel decodes them, and none stores them."""
_BY_NUMPY = {dtype.numpy: dtype for dtype in (*ALL, *READ_ONLY)}


def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype not in _BY_NUMPY:
        raise Unsupported(f"tensors of {dtype} are not implemented")
    return _BY_NUMPY[dtype]


def from_onnx(elem_type: int) -> DType:
    if elem_type == TensorProto.UNDEFINED or elem_type not in TensorProto.DataType.values():
        raise Unsupported(f"element type {elem_type} is not implemented")
    return from_numpy(helper.tensor_dtype_to_np_dtype(elem_type))
