"""The variants of the matrix-product kernel, and the choice between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuconform_ref.dtypes import F16, DType
from gpuconform_ref.runtime.context import active, enabled
from gpuconform_ref.runtime.device import MatrixConfig
from gpuconform_ref.runtime.spec import Kernel


class Extents(NamedTuple):
    batches: int
    rows: int
    columns: int
    depth: int

    def tiles(self, rows: int, columns: int) -> int:
        return self.batches * -(-self.rows // rows) * -(-self.columns // columns)


@dataclass(frozen=True)
class Reader:
    """How a product reads one operand. `matmul.wgsl` lists the functions that its template defines."""

    template: ClassVar[str]

    @property
    def defines_blocks(self) -> bool:
        return False


@dataclass(frozen=True)
class Product(Kernel):
    """A subclass names the template of its inner loop, and the tile of results that it computes."""

    template = "matmul.wgsl"
    body: ClassVar[str]
    left: Reader
    right: Reader
    width: int
    """4 if the result is stored as whole vectors, else 1."""

    @property
    def tile(self) -> tuple[int, int]:
        raise NotImplementedError


@dataclass(frozen=True)
class Naive(Product):
    """A thread for each element or vector of the result."""

    body = "matmul_naive.wgsl"

    @property
    def tile(self) -> tuple[int, int]:
        return 1, self.width


@dataclass(frozen=True)
class SplitDepth(Product):
    """For a few long rows, which leave too few results to occupy a device: threads share each sum."""

    body = "matmul_split.wgsl"

    @property
    def workgroup_size(self) -> int:
        return 128

    @property
    def tile(self) -> tuple[int, int]:
        return 4, 32


@dataclass(frozen=True)
class Strips(Product):
    """For a CPU, where barriers are slow, and a load is cheap only if all threads share its address."""

    body = "matmul_strips.wgsl"

    @property
    def workgroup_size(self) -> int:
        return 16

    @property
    def tile(self) -> tuple[int, int]:
        return 16, 4 * self.workgroup_size


@dataclass(frozen=True)
class Staged(Product):
    """Register tiles, fed from a square tile that the workgroup stages in its memory."""

    body = "matmul_staged.wgsl"
    side: int

    @property
    def workgroup_size(self) -> int:
        return 2 * self.side

    @property
    def tile(self) -> tuple[int, int]:
        return self.side, self.side

    @property
    def quads(self) -> tuple[int, int]:
        """A thread's rows and columns, in fours."""
        return {32: (1, 1), 64: (2, 1), 128: (2, 2)}[self.side]

    @property
    def is_unrolled(self) -> bool:
        """The smallest tile serves small products, where the time to compile counts for more."""
        return self.side > 32


class Fragment(NamedTuple):
    """A shape of subgroup matrix that the adapter multiplies into f32."""

    component: str
    side: int
    depth: int
    lanes: int


class Strip(NamedTuple):
    """How the rows or columns of one fragment lie in workgroup memory, in elements."""

    pitch: int
    size: int


@dataclass(frozen=True)
class SubgroupMatrices(Product):
    """Subgroups share a square tile, of 4 or 8 `fragments` a side."""

    body = "matmul_subgroup.wgsl"
    fragment: Fragment
    fragments: int

    @property
    def grid(self) -> tuple[int, int]:
        """The subgroups, down and across."""
        return 2, self.fragments // 2

    @property
    def workgroup_size(self) -> int:
        return math.prod(self.grid) * self.fragment.lanes

    @property
    def features(self) -> tuple[str, ...]:
        return "subgroupMatrix", "subgroups", *["f16"] * (self.fragment.component == "f16")

    @property
    def tile(self) -> tuple[int, int]:
        side = self.fragments * self.fragment.side
        return side, side

    @property
    def step(self) -> int:
        """The depths that are staged at a time."""
        return max(32, self.fragment.depth)

    def strip(self, reader: Reader) -> Strip:
        """Padded, so that neighbouring lines and strips fall into different memory banks."""
        if reader.defines_blocks:
            return Strip(self.step + 8, self.fragment.side * (self.step + 8))
        return Strip(self.fragment.side + 8, self.step * (self.fragment.side + 8) + 16)

    @property
    def workgroup_bytes(self) -> int:
        elements = self.fragments * (self.strip(self.left).size + self.strip(self.right).size)
        staged = elements * (2 if self.fragment.component == "f16" else 4)
        return staged + self.grid[0] * self.fragment.side * self.tile[1] * 4


# Below this many terms in one matrix, a tiled shader takes longer to compile than it can save.
_FEWEST_TILED_TERMS = 1 << 12
# A larger tile does more with each load, but only pays while there are enough to fill a GPU.
_FEWEST_LARGE_TILES = 200
_FEWEST_LARGE_SUBGROUP_TILES = 96
# A software driver emulates subgroup matrices, at a loss. Small products keep them, to test the kernel.
_MOST_EMULATED_TERMS = 1 << 22
# From here on, a software driver gains nothing by sharing a sum, and still pays for the barrier.
_COLUMNS_THAT_FILL_A_CPU = 256


def is_tiled(extents: Extents, dtype: DType) -> bool:
    batches, rows, columns, depth = extents
    if rows == 1 and batches * columns >= _COLUMNS_THAT_FILL_A_CPU and active().is_software:
        return False
    has_shape = depth >= 128 if rows <= 4 else columns >= 4
    return has_shape and rows * columns * depth >= _FEWEST_TILED_TERMS and dtype.bits < 64 and enabled("vec4")


def choose_tiled(left: Reader, right: Reader, width: int, extents: Extents, dtypes: set[DType]) -> Product:
    """`dtypes` are the types that hold the operands' values exactly."""
    if extents.rows <= 4:
        return SplitDepth(left, right, width)
    if kernel := on_subgroup_matrices(left, right, width, extents, dtypes):
        return kernel
    # Shallow products pass few barriers. They keep the GPU's tiles, so that a software driver runs those too.
    if extents.columns > 32 and extents.depth > 16 and active().is_software:
        return Strips(left, right, width)
    return Staged(left, right, width, next((side for side in (128, 64) if _fills_device(extents, side)), 32))


def on_subgroup_matrices(
    left: Reader, right: Reader, width: int, extents: Extents, dtypes: set[DType]
) -> Product | None:
    is_slow = active().is_software and math.prod(extents) > _MOST_EMULATED_TERMS
    if is_slow or min(extents[1:]) < 16 or not (fragment := _fragment_for(dtypes)):
        return None
    is_large, limits = (
        _fills_device(extents, 8 * fragment.side, _FEWEST_LARGE_SUBGROUP_TILES),
        active().limits,
    )
    for fragments in (8, 4) if is_large else (4,):
        kernel = SubgroupMatrices(left, right, width, fragment, fragments)
        has_threads = kernel.workgroup_size <= limits["max-compute-workgroup-size-x"]
        if has_threads and kernel.workgroup_bytes <= limits["max-compute-workgroup-storage-size"]:
            return kernel
    return None


def _fills_device(extents: Extents, side: int, tiles: int = _FEWEST_LARGE_TILES) -> bool:
    return min(extents.rows, extents.columns) >= side and extents.tiles(side, side) >= tiles


def _fragment_for(dtypes: set[DType]) -> Fragment | None:
    """The largest fragment that loses no bit of the operands."""
    if not (enabled("subgroupMatrix") and enabled("subgroups") and all(dtype.is_float for dtype in dtypes)):
        return None
    components = ("f16", "f32") if dtypes == {F16} and enabled("f16") else ("f32",)
    fitting = [
        fragment
        for fragment in _fragments(active().matrix_configs)
        # lavapipe offers its fragments to wider subgroups too, and then crashes.
        if fragment.component in components and (fragment.lanes == fragment.side or not active().is_software)
    ]
    return max(fitting, key=lambda f: (f.component == "f16", f.side, f.depth), default=None)


def _fragments(configs: Sequence[MatrixConfig]) -> list[Fragment]:
    """The kernel gives each subgroup a fixed part of the tile, so their size has to be fixed."""
    return [
        Fragment(config["component_type"], config["m"], config["k"], config["max_subgroup_size"])
        for config in configs
        if config["result_component_type"] == "f32"
        and config["m"] == config["n"] <= config["max_subgroup_size"]
        and config["min_subgroup_size"] == config["max_subgroup_size"]
    ]
