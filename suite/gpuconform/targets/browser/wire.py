"""Messages and tensors as they cross to a page and back. `page/wire.js` is the other end."""

import io
import json
import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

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


_LENGTH = struct.Struct("<I")


class Layout(TypedDict):
    name: str
    type: str
    dims: list[int]


def pack(message: Mapping[str, object], attachments: Sequence[bytes]) -> bytes:
    """The message as JSON and then each attachment, all with their lengths in front."""
    parts = (json.dumps(message).encode(), *attachments)
    return b"".join(piece for part in parts for piece in (_LENGTH.pack(len(part)), part))


def unpack(packed: bytes) -> tuple[dict[str, Any], list[bytes]]:
    stream, parts = io.BytesIO(packed), []
    while length := stream.read(_LENGTH.size):
        parts.append(stream.read(*_LENGTH.unpack(length)))
    return json.loads(parts[0]), parts[1:]


def encode(tensors: Mapping[str, Array]) -> tuple[list[Layout], list[bytes]]:
    layouts = [Layout(name=name, type=x.dtype.name, dims=list(x.shape)) for name, x in tensors.items()]
    return layouts, [numpy_helper.from_array(np.asarray(x)).raw_data for x in tensors.values()]


def decode(layout: Layout, data: bytes) -> Array:
    tensor = onnx.TensorProto(data_type=TYPES[layout["type"]], dims=layout["dims"], raw_data=data)
    return numpy_helper.to_array(tensor)
