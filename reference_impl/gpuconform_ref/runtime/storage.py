"""The bytes behind a tensor and its views."""

import itertools

from gpuconform_ref.dtypes import Array, DType
from gpuconform_ref.runtime.commands import round_up
from gpuconform_ref.runtime.context import active, recording
from gpuconform_ref.runtime.pool import Buffer, BufferPool

# Enough for shapes, axes and other values that steer host code, which then need no readback.
_HOST_COPY_ELEMENTS = 1024
_serials = itertools.count()


class Storage:
    """Takes a buffer from the pool on first use, and returns it when the last view is gone."""

    def __init__(self, dtype: DType, count: int, host: Array | None = None) -> None:
        self.serial = next(_serials)
        self.dtype = dtype
        self.host = host
        self.is_uploaded = host is not None
        self.is_donated = False
        """Whether the one node that reads it may also write it, and hand it on as an output."""
        self.size = round_up(max(dtype.bytes_for(count), 1), 16)
        self._held: tuple[BufferPool, Buffer] | None = None

    def buffer(self) -> Buffer:
        if self._held is None:
            context, recorder = active(), recording()
            pool = recorder.pool if recorder else context.pool
            self._held = pool, pool.acquire(self.size, for_upload=self.is_uploaded)
            if self.host is not None:
                context.commands.write(self._held[1], self.dtype.encode(self.host))
                if self.host.size > _HOST_COPY_ELEMENTS:
                    self.host = None
        return self._held[1]

    def __del__(self) -> None:
        if self._held is not None:
            pool, buffer = self._held
            pool.release(buffer)
