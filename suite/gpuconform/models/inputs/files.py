"""Reads a set of inputs that the user saved."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx

from gpuconform.core.errors import BadInput
from gpuconform.oracle.flat_run import MAX_TENSOR_BYTES
from gpuconform_cases.case import Array, Feeds
from gpuconform_cases.folders import check_feeds, free_inputs, read_tensor

_UNREADABLE = (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error)


def read_feeds(path: Path, model: onnx.ModelProto) -> Feeds:
    feeds = read_tensor(path)[1] if path.suffix.lower() == ".pb" else _saved_by_numpy(path)
    if not isinstance(feeds, dict):
        names = [value.name for value in free_inputs(model)]
        if len(names) != 1:
            raise BadInput(f"{path} holds one array, but the model takes {names}; save them with numpy.savez")
        feeds = {names[0]: feeds}
    check_feeds(model, feeds, path)
    return feeds


def _saved_by_numpy(path: Path) -> Array | Feeds:
    try:
        if path.suffix.lower() == ".npy":
            # Mapped, so that a header which claims more than the file holds is an error, not an allocation.
            _check_size((mapped := np.lib.format.open_memmap(path, "r")).nbytes)
            return np.array(mapped, order="C")
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            return {name: np.asarray(arrays[name], order="C") for name in arrays}
    except _UNREADABLE as error:
        raise BadInput(
            f"{path} is not an .npz file of plain arrays, an .npy or .pb file, or an image: {error}"
        ) from None


def _check_size(unpacked: int) -> None:
    if unpacked > MAX_TENSOR_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_TENSOR_BYTES >> 30} GiB")
