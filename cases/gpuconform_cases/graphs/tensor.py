"""An input or a constant of a graph, described in a few numbers."""

import math
from dataclasses import dataclass

import numpy as np

from gpuconform_cases.case import Array, stable_seed
from gpuconform_cases.values import DTYPES, Shape, uniform

MOST_LISTED_INTEGERS = 64
_MOST_LISTED_FLOATS = 6
_LABELS = {dtype: label for label, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Tensor:
    dtype: str
    extents: Shape
    """A negative one is symbolic in the model, and has its magnitude when the model runs."""
    listed: tuple[float, ...] = ()
    """Every element, or one for all of them."""
    span: tuple[float, ...] = ()
    """Where none is listed, the least and the greatest value to draw."""
    is_constant: bool = False

    @staticmethod
    def like(values: Array, *, is_constant: bool = False) -> "Tensor":
        """The same values if they are few, and otherwise others in their range."""
        is_float = values.dtype.kind == "f"
        numbers = [float(f"{x:.4g}") if is_float else int(x) for x in values.reshape(-1).tolist()]
        label, distinct = label_of(values), set(numbers)
        if len(distinct) <= 1:
            return Tensor(label, values.shape, tuple(distinct) or (0,), (), is_constant)
        if len(numbers) <= (_MOST_LISTED_FLOATS if is_float else MOST_LISTED_INTEGERS):
            return Tensor(label, values.shape, tuple(numbers), (), is_constant)
        return Tensor(label, values.shape, (), (min(numbers), max(numbers)), is_constant)

    @staticmethod
    def exactly(values: Array) -> "Tensor":
        """A constant that lists them all."""
        numbers = [float(str(x)) if values.dtype.kind == "f" else int(x) for x in values.reshape(-1)]
        return Tensor(label_of(values), values.shape, tuple(numbers) or (0,), is_constant=True)

    @property
    def shape(self) -> Shape:
        return tuple(map(abs, self.extents))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def draw(self, name: str, draw: int = 0) -> Array:
        """Seeded by its name, so that it stays as it is when the rest of the graph changes."""
        dtype = DTYPES[self.dtype]
        if self.span:
            rng = np.random.default_rng(stable_seed(name, draw))
            return np.asarray(uniform(*self.span)(rng, self.shape, dtype)).astype(dtype)
        # A listed value beyond the range of f16 stands for infinity.
        with np.errstate(over="ignore"):
            return np.resize(np.array(self.listed, dtype), self.shape)


def label_of(values: Array) -> str:
    return _LABELS[values.dtype]


def has_label(values: Array) -> bool:
    return values.dtype in _LABELS
