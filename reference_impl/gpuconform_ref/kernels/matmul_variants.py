"""The variants of the matrix-product kernel, and the choice between them."""

import functools
import importlib
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuconform_ref.dtypes import F16, DType
from gpuconform_ref.runtime.context import active, enabled
from gpuconform_ref.runtime.device import Adapter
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


@dataclass(frozen=True)
class SubgroupMatrices(Product):
    """Two by two subgroups, each holding a square of `span` by `span` fragments."""

    body = "matmul_subgroup.wgsl"
    fragment: Fragment
    span: int

    @property
    def workgroup_size(self) -> int:
        return 4 * self.fragment.lanes

    @property
    def features(self) -> tuple[str, ...]:
        return "subgroupMatrix", "subgroups", *["f16"] * (self.fragment.component == "f16")

    @property
    def tile(self) -> tuple[int, int]:
        side = 2 * self.span * self.fragment.side
        return side, side

    @property
    def step(self) -> int:
        """The depths that are staged at a time."""
        return max(32, self.fragment.depth)

    @property
    def padding(self) -> int:
        """Staged rows are padded, so that those of one fragment fall into different memory banks."""
        return 8

    @property
    def workgroup_bytes(self) -> int:
        elements = self.tile[0] * (self.step + self.padding) + self.step * (self.tile[1] + self.padding)
        staged = elements * (2 if self.fragment.component == "f16" else 4)
        return staged + 2 * self.fragment.side * self.tile[1] * 4


# Below this many terms in one matrix, a tiled shader takes longer to compile than it can save.
_FEWEST_TILED_TERMS = 1 << 12
# A larger tile does more with each load, but only pays while there are enough to fill a GPU.
_FEWEST_LARGE_TILES = 200


def is_tiled(extents: Extents, dtype: DType) -> bool:
    _, rows, columns, depth = extents
    has_shape = depth >= 128 if rows <= 4 else columns >= 4
    return has_shape and rows * columns * depth >= _FEWEST_TILED_TERMS and dtype.bits < 64 and enabled("vec4")


def choose_tiled(left: Reader, right: Reader, width: int, extents: Extents, dtypes: set[DType]) -> Product:
    """`dtypes` are the types that hold the operands' values exactly."""
    if extents.rows <= 4:
        return SplitDepth(left, right, width)
    if min(extents[1:]) >= 16 and (fragment := _fragment_for(dtypes)):
        for span in (4, 2) if _fills_device(extents, 8 * fragment.side) else (2,):
            kernel = SubgroupMatrices(left, right, width, fragment, span)
            if kernel.workgroup_bytes <= active().limits["max-compute-workgroup-storage-size"]:
                return kernel
    # Shallow products pass few barriers. They keep the GPU's tiles, so that a software driver runs those too.
    if extents.columns > 32 and extents.depth > 16 and active().is_software:
        return Strips(left, right, width)
    return Staged(left, right, width, next((side for side in (128, 64) if _fills_device(extents, side)), 32))


def _fills_device(extents: Extents, side: int) -> bool:
    return min(extents.rows, extents.columns) >= side and extents.tiles(side, side) >= _FEWEST_LARGE_TILES


def _fragment_for(dtypes: set[DType]) -> Fragment | None:
    """The largest fragment that loses no bit of the operands."""
    if not (enabled("subgroupMatrix") and enabled("subgroups") and all(dtype.is_float for dtype in dtypes)):
        return None
    components = ("f16", "f32") if dtypes == {F16} and enabled("f16") else ("f32",)
    fitting = [
        fragment for fragment in _fragments(active().device.adapter) if fragment.component in components
    ]
    return max(fitting, key=lambda f: (f.component == "f16", f.side, f.depth), default=None)


@functools.cache
def _fragments(adapter: Adapter) -> list[Fragment]:
    """The kernel gives each subgroup a quarter of the tile, so their size has to be fixed."""
    properties = importlib.import_module("wgpudawn.backends.dawn.extras").get_adapter_properties(adapter)
    return [
        Fragment(config["component_type"], config["m"], config["k"], config["max_subgroup_size"])
        for config in properties.get("subgroup_matrix_configs", ())
        if config["result_component_type"] == "f32"
        and config["m"] == config["n"] <= config["max_subgroup_size"]
        and config["min_subgroup_size"] == config["max_subgroup_size"]
    ]
