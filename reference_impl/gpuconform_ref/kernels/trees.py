"""The kernel that walks decision trees."""

from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.dtypes import F32
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.tensor import Tensor


class Forest(NamedTuple):
    roots: Tensor
    nodes: Tensor
    """A row for each: feature, mode, whether NaN goes the true way, its first member, and its false and
    true children. Leaf n is written -1 - n."""
    splits: Tensor
    members: Tensor
    """Each node's set ends with a NaN."""
    targets: Tensor
    weights: Tensor


@dataclass(frozen=True)
class Trees(Kernel):
    template = "trees.wgsl"
    combine: str


def score(x: Tensor, forest: Forest, targets: int, combine: str) -> Tensor:
    """Combine, by "add", "min" or "max", the weights of the leaves that each row of `x` reaches."""
    out = Tensor.empty((x.shape[0], targets), F32)
    extents = {"features": x.shape[1], "targets": targets, "trees": forest.roots.size}
    launch(Trees(combine), {"x": x, **forest._asdict()}, {"out": out}, extents, threads=out.size)
    return out
