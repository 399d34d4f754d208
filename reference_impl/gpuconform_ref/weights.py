"""Loads a model's constants onto the device."""

import math
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform_ref import dtypes
from gpuconform_ref.errors import InvalidModel, require
from gpuconform_ref.runtime.context import active
from gpuconform_ref.runtime.walk import dense_strides
from gpuconform_ref.tensor import Tensor


def load_tensor(proto: onnx.TensorProto, model_path: Path | None) -> Tensor:
    dtype = dtypes.from_onnx(proto.data_type)
    try:
        require(min(proto.dims, default=0) >= 0, "its shape has a negative extent")
        if proto.data_location == onnx.TensorProto.EXTERNAL:
            return _load_external(proto, dtype, model_path)
        return Tensor.of(numpy_helper.to_array(proto))
    except (InvalidModel, ValueError, OSError) as error:
        raise InvalidModel(f"initializer {proto.name!r}: {error}") from None


def _load_external(proto: onnx.TensorProto, dtype: dtypes.DType, model_path: Path | None) -> Tensor:
    """One byte range is read and uploaded at a time, so host memory follows the largest tensor."""
    shape, count = tuple(proto.dims), math.prod(proto.dims)
    data = _read_range(proto, model_path, dtype.bytes_for(count))
    # Elements narrower than a byte are already packed as the device holds them.
    storage = Tensor.of(data if dtype.bits < 8 else data.view(dtype.numpy)).storage
    # The driver stages each upload in host memory until the queue has drained, which a read forces.
    active().commands.read([(storage.buffer(), 16)])
    return Tensor(storage, dtype, shape, dense_strides(shape))


def _read_range(proto: onnx.TensorProto, model_path: Path | None, size: int) -> dtypes.Array:
    if model_path is None:
        raise InvalidModel("pass the model's path, so that its external data can be found")
    entries = {entry.key: entry.value.strip() for entry in proto.external_data}
    location = entries.get("location", "")
    path = _data_file(location, model_path)
    offset, length = entries.get("offset", "0"), entries.get("length", str(size))
    require(offset.isdecimal() and length.isdecimal(), "its offset or length is not a count")
    require(int(length) == size, f"{length} bytes are declared, but its shape needs {size}")
    require(int(offset) + size <= path.stat().st_size, f"{location!r} ends before the data does")
    return np.fromfile(path, np.uint8, size, offset=int(offset))


def _data_file(location: str, model_path: Path) -> Path:
    """A link may lead into the model's folder, or to a file beside the one that the model itself links to.

    The second is the layout of the Hugging Face cache. Any other link would let a model read any file.
    """
    # Windows' rules know both separators, and drives too.
    spelt = PureWindowsPath(location)
    require(not spelt.anchor and ".." not in spelt.parts, f"{location!r} leaves the model's folder")
    require((model_path.parent / location).is_file(), f"there is no file {location!r} in the model's folder")
    path = (model_path.parent / location).resolve()
    is_near = path.is_relative_to(model_path.parent.resolve()) or path.parent == model_path.resolve().parent
    require(is_near, f"{location!r} is a link that leaves the model's folder")
    return path
