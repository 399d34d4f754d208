"""Poses: what the tap tells a runtime about its adapter, so that it picks the kernels for another GPU.

The names are those in Dawn's table of GPUs, by which the provider's gates go, and the matrix shapes are
those that its gates ask for. The limits are tiers of Dawn's `Limits.cpp`. Which tier and which subgroup
sizes a maker has was not measured on its GPUs: those are the usual figures.
"""

from dataclasses import dataclass
from typing import NamedTuple

PREFIX = "gpu-"


class MatrixShape(NamedTuple):
    component: str
    result: str
    m: int
    n: int
    k: int


def _f16_matrices(m: int, n: int, k: int) -> tuple[MatrixShape, ...]:
    return MatrixShape("f16", "f16", m, n, k), MatrixShape("f16", "f32", m, n, k)


@dataclass(frozen=True)
class Pose:
    name: str
    stands_for: str
    vendor: str
    architecture: str
    subgroup_sizes: tuple[int, int] | None
    """The least and the greatest that it reports, or None if it has no subgroups."""
    subgroup_size: int = 4
    """The one at which its shaders are simulated, unless they ask for another."""
    matrices: tuple[MatrixShape, ...] = ()
    workgroup_bytes: int = 32768
    workgroup_invocations: int = 1024
    variant_of: str = ""
    """The pose of the same maker that already runs the cases which the two have in common."""
    lowered_limits: tuple[tuple[str, int], ...] = ()

    @property
    def toggle(self) -> str:
        return PREFIX + self.name

    @property
    def features(self) -> dict[str, bool]:
        """Whether it has each feature in which GPUs differ, by WebGPU's names. Others are the adapter's."""
        return {
            "shader-f16": True,
            "subgroups": bool(self.subgroup_sizes),
            "subgroup-size-control": len(set(self.subgroup_sizes or ())) > 1,
            "chromium-experimental-subgroup-matrix": bool(self.matrices),
        }

    @property
    def limits(self) -> dict[str, int]:
        return {
            "maxComputeWorkgroupStorageSize": self.workgroup_bytes,
            "maxComputeInvocationsPerWorkgroup": self.workgroup_invocations,
            "maxComputeWorkgroupSizeX": self.workgroup_invocations,
            "maxComputeWorkgroupSizeY": self.workgroup_invocations,
            "maxComputeWorkgroupSizeZ": 64,
        } | dict(self.lowered_limits)


_APPLE_MATRICES = MatrixShape("f32", "f32", 8, 8, 8), MatrixShape("f16", "f16", 8, 8, 8)

# fmt: off
POSES = {pose.name: pose for pose in (
    Pose("amd",         "AMD RDNA 3",          "amd",      "rdna-3",     (32, 64),  64),
    Pose("apple",       "Apple silicon",       "apple",    "metal-3",    (32, 32),  32,  _APPLE_MATRICES),
    Pose("arm",         "Arm Mali, Valhall",   "arm",      "valhall",    (16, 16),  16,
         workgroup_invocations=256),
    Pose("intel",       "Intel Xe2",           "intel",    "xe-2lpg",    (16, 32),  32,
         _f16_matrices(8, 16, 16)),
    Pose("intel-gen12", "Intel Iris Xe",       "intel",    "gen-12lp",   (8, 32),   16,  variant_of="intel"),
    Pose("intel-xe3",   "Intel Xe3",           "intel",    "xe-3lpg",    (16, 32),  16,  variant_of="intel"),
    Pose("minimal",     "WebGPU's defaults",   "",         "",           None,
         workgroup_bytes=16384, workgroup_invocations=256),
    Pose("nvidia",      "NVIDIA Ada",          "nvidia",   "lovelace",   (32, 32),  32,
         _f16_matrices(16, 16, 16), workgroup_bytes=49152),
    Pose("qualcomm",    "Qualcomm Adreno 7xx", "qualcomm", "adreno-7xx", (64, 128), 128),
)}
# fmt: on

NO_MAKER = Pose("generic", "a GPU of no known maker", "", "", (32, 32), 32)
"""It gets a runtime's general kernels, whatever this machine has."""
