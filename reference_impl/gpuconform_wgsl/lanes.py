"""Numbers the invocations of some workgroups of a dispatch, which run side by side as numpy lanes."""

import functools
import math

import numpy as np

from gpuconform_wgsl.errors import Unsupported
from gpuconform_wgsl.values import U32, Array, Mask

Extents = tuple[int, int, int]


def _coordinates(index: Array, extents: Extents) -> Array:
    return np.array(np.unravel_index(index, extents, order="F"))


class Lanes:
    """Subgroups take runs of consecutive local indices, as they do on every GPU in one dimension."""

    def __init__(self, grid: Extents, extents: Extents, subgroup_size: int, workgroups: range) -> None:
        self.grid, self.extents, self.workgroups = grid, extents, workgroups
        self.workgroup_size, self.subgroup_size = math.prod(extents), subgroup_size
        self.count = len(workgroups) * self.workgroup_size
        self.first_invocation = workgroups.start * self.workgroup_size
        self.all = np.arange(self.count)
        self.everyone: Mask = np.ones(self.count, bool)
        self.workgroup: Array = self.all // self.workgroup_size
        self.local_index: Array = self.all % self.workgroup_size
        self.subgroup_id: Array = self.local_index // subgroup_size
        self.subgroup_lane: Array = self.local_index % subgroup_size
        self.subgroups_in_workgroup = -(-self.workgroup_size // subgroup_size)

    @functools.cached_property
    def subgroup(self) -> Array:
        number: Array = self.workgroup * self.subgroups_in_workgroup + self.subgroup_id
        return number

    @functools.cached_property
    def leaders(self) -> Array:
        """The first lane of each subgroup."""
        return np.flatnonzero(self.subgroup_lane == 0)

    def builtin(self, name: str) -> Array:
        value: Array
        match name:
            case "local_invocation_index":
                value = self.local_index
            case "local_invocation_id":
                value = _coordinates(self.local_index, self.extents)
            case "workgroup_index":
                value = self.workgroups.start + (self.workgroup if len(self.workgroups) > 1 else self.all[:1])
            case "workgroup_id":
                value = _coordinates(self.builtin("workgroup_index"), self.grid)
            case "global_invocation_id":
                corner = self.builtin("workgroup_id") * np.array(self.extents)[:, None]
                value = corner + self.builtin("local_invocation_id")
            case "num_workgroups":
                value = np.array(self.grid)[:, None]
            case "subgroup_invocation_id":
                value = self.subgroup_lane
            case "subgroup_id":
                value = self.subgroup_id
            case "subgroup_size":
                value = np.array([self.subgroup_size])
            case "num_subgroups":
                value = np.array([self.subgroups_in_workgroup])
            case _:
                raise Unsupported(f"the built-in value {name}")
        return value.astype(U32)
