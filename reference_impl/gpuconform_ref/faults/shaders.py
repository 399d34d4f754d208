"""Faults in one kernel's shaders."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gpuconform_ref.dtypes import F16
from gpuconform_ref.faults.base import Fault, Kind, Launch, kernel_types
from gpuconform_ref.faults.blocks import Override
from gpuconform_ref.faults.overrides import OVERRIDES, RAW_ID, Condition
from gpuconform_ref.runtime.context import enabled
from gpuconform_ref.runtime.map import Map
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.render import render
from gpuconform_ref.runtime.spec import Kernel, ShaderSpec


@dataclass(frozen=True, eq=False)
class OverriddenShader(Fault):
    kernel: type[Kernel]
    override: Override
    matters: Condition
    """Which launches the override can change."""

    def parts(self) -> Parts:
        templates = self.override.templates
        return Parts(render=lambda spec: render(spec, templates) if self._owns(spec) else render(spec))

    def _owns(self, spec: ShaderSpec) -> bool:
        return isinstance(spec.kernel, self.kernel) and (self.kind is not Kind.F16_SUM or _has_f16(spec))

    def reaches(self, launch: Launch) -> bool:
        return self._owns(launch.spec) and self.matters(launch)


@dataclass(frozen=True, eq=False)
class DefiedSwitch(Fault):
    """The host honours a feature's switch, but one kernel's shader is written as if it were still on."""

    kernel: type[Kernel]
    feature: str
    turned_on: Callable[[Any], Kernel]

    def parts(self) -> Parts:
        def defiant(spec: ShaderSpec) -> str:
            defies = isinstance(spec.kernel, self.kernel) and not enabled(self.feature)
            return render(spec._replace(kernel=self.turned_on(spec.kernel)) if defies else spec)

        return Parts(render=defiant)

    def reaches(self, launch: Launch) -> bool:
        kernel, operands = launch.spec.kernel, launch.spec.operands
        # A map then only runs past its end, where nothing lies unless it fills a view.
        shows = not isinstance(kernel, Map) or any(x.writable and x.strided for x in operands)
        return isinstance(kernel, self.kernel) and shows


def _has_f16(spec: ShaderSpec) -> bool:
    return any(operand.dtype is F16 for operand in spec.operands)


def _can_fold(launch: Any) -> bool:
    """One or two workgroups stay on the first axis under any limit that the suite sets."""
    return bool(launch.uniforms["launch"][1] > 2)


def _widened(kernel: Any) -> Any:
    changes = {"team": kernel.team._replace(width=4)} if hasattr(kernel, "team") else {"width": 4}
    return dataclasses.replace(kernel, **changes)


def faults() -> Iterator[Fault]:
    kernels = kernel_types()
    for name, kernel in kernels.items():
        if not kernel.__subclasses__():
            yield OverriddenShader(Kind.RAW_ID, name, kernel, RAW_ID, _can_fold)
    for kind, rows in OVERRIDES.items():
        for site, override, matters in rows:
            yield OverriddenShader(kind, site, kernels[site.partition(".")[0]], override, matters)
    for name in ("Map", "Take", "Reduce", "Softmax", "Normalize", "PackedMatVec", "PackedMatMulTiled"):
        yield DefiedSwitch(Kind.FEATURE, f"{name}.vec4", kernels[name], "vec4", _widened)
