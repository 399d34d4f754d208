"""What a launch binds: typed elements of a storage, in a strided order."""

import math
from dataclasses import dataclass

from gpuconform_ref.dtypes import DType
from gpuconform_ref.runtime.storage import Storage
from gpuconform_ref.runtime.walk import Walk, walk_of


@dataclass(frozen=True, eq=False, slots=True)
class View:
    storage: Storage
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def walk(self) -> Walk:
        return walk_of(self.shape, self.strides, self.offset)
