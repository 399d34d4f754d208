"""Tensors as they cross to a page and back, as raw bytes."""

from base64 import b64decode
from collections.abc import Mapping
from typing import TypedDict

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gpuconform_cases.case import Array

_PACKED = {"int4": onnx.TensorProto.INT4, "uint4": onnx.TensorProto.UINT4}
_PLAIN = (
    "bool",
    "float16",
    "float32",
    "float64",
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
)
# onnxruntime-web spells these as numpy does, and has no others but strings.
TYPES = _PACKED | {name: helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in _PLAIN}
RESIDENT_TYPES = {"bool", "float16", "float32", "int32", "int64", "uint8", "uint32"}
"""Those of which it makes a tensor from a buffer on the device."""


class Layout(TypedDict):
    name: str
    type: str
    dims: list[int]
    size: int
    """In bytes."""


def encode(tensors: Mapping[str, Array]) -> tuple[list[Layout], bytes]:
    """The layout of each, and their bytes end to end."""
    raw = [numpy_helper.from_array(np.asarray(values)).raw_data for values in tensors.values()]
    layouts = [
        Layout(name=name, type=values.dtype.name, dims=list(values.shape), size=len(data))
        for (name, values), data in zip(tensors.items(), raw, strict=True)
    ]
    return layouts, b"".join(raw)


def decode(type: str, dims: list[int], base64: str) -> Array:
    return numpy_helper.to_array(
        onnx.TensorProto(data_type=TYPES[type], dims=dims, raw_data=b64decode(base64))
    )
