"""What the row kernels share: the choice of variant, and the launch. `rows.wgsl` is their common template."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gpuconform_ref.runtime.context import active, enabled
from gpuconform_ref.runtime.launch import launch
from gpuconform_ref.runtime.spec import Kernel
from gpuconform_ref.runtime.uniforms import Uniform
from gpuconform_ref.tensor import Tensor

_SHORT_ROW = 64
_LONG_ROW = 2048
_LARGEST_TEAM = 1024
_ROWS_THAT_FILL_A_GPU = 64
# A software driver pays dearly for barriers, and a few rows already fill its vector lanes.
_ROWS_THAT_FILL_A_CPU = 8


class Team(NamedTuple):
    """The threads that share one row."""

    size: int
    """1 for a thread per row, else a whole workgroup, whose size is a square."""
    subgroups: bool
    width: int
    """The elements that a thread takes at each step."""


@dataclass(frozen=True)
class RowKernel(Kernel):
    team: Team

    @property
    def workgroup_size(self) -> int:
        return max(self.team.size, 64)

    @property
    def features(self) -> tuple[str, ...]:
        return ("subgroups",) if self.team.subgroups else ()


def team_for(
    rows: int, length: int, width: int, *, subgroups: bool = True, shortest_shared: int = _SHORT_ROW
) -> Team:
    """`subgroups` says whether WGSL has subgroup builtins for what the kernel combines.

    A row under `shortest_shared` gets one thread.
    """
    if length < shortest_shared or (rows >= _ROWS_THAT_FILL_A_CPU and active().is_software):
        return Team(1, False, width)
    if rows < _ROWS_THAT_FILL_A_GPU and length >= _LARGEST_TEAM * width and _takes_the_largest_team():
        # With subgroups, each of the many would read all the members' parts.
        return Team(_LARGEST_TEAM, False, width)
    return Team(64 if length < _LONG_ROW else 256, subgroups and enabled("subgroups"), width)


def _takes_the_largest_team() -> bool:
    limits = ("max-compute-invocations-per-workgroup", "max-compute-workgroup-size-x")
    return not active().is_software and all(active().limits[name] >= _LARGEST_TEAM for name in limits)


def launch_rows(
    kernel: RowKernel,
    rows: int,
    length: int,
    inputs: Mapping[str, Tensor | None],
    outputs: Mapping[str, Tensor | None],
    uniforms: Mapping[str, Uniform] | None = None,
    *,
    per_row: Collection[str] = (),
) -> None:
    """Run the template's `each_row`. Every operand runs along the row, except those named in `per_row`."""
    team = kernel.team
    launch(
        kernel,
        inputs,
        outputs,
        {"steps": length // team.width, **(uniforms or {})},
        threads=rows if team.size == 1 else None,
        workgroups=None if team.size == 1 else rows,
        vectors={*inputs, *outputs} - {*per_row} if team.width == 4 else (),
    )
