"""Tensors that a few numbers describe, so that neither a store nor a bug report has to hold them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# A prime, so that a read which is off by whole rows or by a power of two gets other values.
PERIOD = 65_521


@dataclass(frozen=True)
class Seeded:
    """Whole numbers from `low` to `high`, of which the first `PERIOD` are drawn and the rest repeat them."""

    seed: int
    shape: tuple[int, ...]
    dtype: str
    low: int
    high: int

    def values(self) -> NDArray[np.generic]:
        drawn = np.random.default_rng(self.seed).integers(self.low, self.high + 1, PERIOD)
        return np.resize(drawn.astype(self.dtype), self.shape)
