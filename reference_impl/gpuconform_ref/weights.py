"""Loads a model's constants onto the device."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from gpuconform_ref import dtypes
from gpuconform_ref.errors import InvalidModel, require
from gpuconform_ref.runtime.context import active
from gpuconform_ref.tensor import Tensor


def load_tensor(proto: onnx.TensorProto, folder: Path | None) -> Tensor:
    """External data is read one byte range at a time, so host memory follows the largest tensor."""
    dtype = dtypes.from_onnx(proto.data_type)
    if proto.data_location != onnx.TensorProto.EXTERNAL:
        return Tensor.of(numpy_helper.to_array(proto))
    count = int(np.prod(proto.dims))
    data = _read_range(proto, folder, dtype.bytes_for(count))
    tensor = Tensor.of(dtype.decode(data.data, count).reshape(tuple(proto.dims)))
    tensor.storage.buffer()
    # The driver stages each upload in host memory until the queue has drained.
    active().commands.read(tensor.storage.buffer(), 4)
    return tensor


def _read_range(proto: onnx.TensorProto, folder: Path | None, size: int) -> dtypes.Array:
    entries = {entry.key: entry.value for entry in proto.external_data}
    location = entries.get("location", "")
    label = f"initializer {proto.name!r} in {location!r}"
    if folder is None:
        raise InvalidModel(f"{label}: pass the model's path, so that its external data can be found")
    path = (folder / location).resolve()
    require(path.is_relative_to(folder.resolve()), f"{label}: the path leaves the model's folder")
    require(path.is_file(), f"{label}: no such file")
    offset, length = entries.get("offset", "0"), entries.get("length", str(size))
    require(offset.isdecimal() and length.isdecimal(), f"{label}: its offset or length is not a count")
    require(int(length) == size, f"{label}: {length} bytes are declared, but its shape needs {size}")
    require(int(offset) + size <= path.stat().st_size, f"{label}: the file ends before the data does")
    return np.fromfile(path, np.uint8, size, offset=int(offset))
