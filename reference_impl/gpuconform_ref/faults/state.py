"""Faults in what a context keeps between launches: its cache, its uniforms and its pool."""

import dataclasses
import functools
import re
import typing
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from inspect import get_annotations
from typing import Any

from gpuconform_ref.dtypes import DType
from gpuconform_ref.faults.base import Fault, Kind, Launch, kernel_types, subclasses
from gpuconform_ref.runtime.map import Map
from gpuconform_ref.runtime.parts import Parts
from gpuconform_ref.runtime.pool import Buffer, BufferPool
from gpuconform_ref.runtime.render import TEMPLATES, environment_of, render
from gpuconform_ref.runtime.spec import Kernel, ShaderSpec
from gpuconform_ref.runtime.uniforms import Uniform, pack

_UNIFORM = re.compile(r"\bu\.(\w+)")
# A key that still holds one of these has not really forgotten the field.
_GIVEN_AWAY_BY = {
    "width": {"Operand.width", "Matrix.vectors_along"},
    "vectors_along": {"Operand.width"},
    "size": {"ShaderSpec.cooperative", "ShaderSpec.workgroup_size", "Team.subgroups"},
    "sharers": {"ShaderSpec.workgroup_size"},
    "side": {"ShaderSpec.workgroup_size"},
    "fragments": {"ShaderSpec.workgroup_size"},
    "strided": {"ShaderSpec.uniforms"},
    "uniforms": {"Operand.strided"},
    "dtype": {"Operand.native_f16"},
    "name": {"ShaderSpec.uniforms"},
}


@dataclass(frozen=True, eq=False)
class ForgetfulKey(Fault):
    """The key omits the field `site` from the specs that have it."""

    def parts(self) -> Parts:
        return Parts(cache_key=self._key)

    def reaches(self, launch: Launch) -> bool:
        return self.site in _labels_in(launch.spec)

    def _key(self, spec: ShaderSpec) -> Hashable:
        if self.site not in _labels_in(spec):
            return spec
        forgotten = {self.site, *_GIVEN_AWAY_BY.get(self.site.partition(".")[2], ())}
        return tuple(value for label, value in _flattened(spec) if label not in forgotten)


@dataclass(frozen=True, eq=False)
class FrozenUniform(Fault):
    """Each of a kernel's shaders keeps the value that one uniform had at its first launch."""

    kernel: type[Kernel]
    uniform: str

    def parts(self) -> Parts:
        first: dict[ShaderSpec, Uniform] = {}

        def pack_stale(spec: ShaderSpec, values: Mapping[str, Uniform]) -> bytes:
            if self.reaches(Launch(spec, values)):
                values = {**values, self.uniform: first.setdefault(spec, values[self.uniform])}
            return pack(values)

        return Parts(pack_uniforms=pack_stale)

    def reaches(self, launch: Launch) -> bool:
        return isinstance(launch.spec.kernel, self.kernel) and self.uniform in _uniforms_read(launch.spec)


class HastyPool(Fault):
    """An upload may take a buffer that unsubmitted commands still use."""

    class _Pool(BufferPool):
        def acquire(self, size: int, *, for_upload: bool = False) -> Buffer:
            return super().acquire(size)

    def parts(self) -> Parts:
        return Parts(make_pool=self._Pool)

    def reaches(self, launch: Launch) -> bool:
        return True


def faults() -> Iterator[Fault]:
    kernels = kernel_types()
    for label in sorted(set(_labels_under(ShaderSpec))):
        yield ForgetfulKey(Kind.KEY, label)
    frozen = [(kernel, name) for kernel in kernels.values() for name in _uniforms_of(kernel)[-1:]]
    frozen += [(Map, name) for name in ("alpha", "x_walk", "launch")]
    for kernel, name in frozen:
        yield FrozenUniform(Kind.FROZEN, f"{kernel.__name__}.{name}", kernel, name)
    yield HastyPool(Kind.POOL, "early-reuse")


def _uniforms_of(kernel: type[Kernel]) -> list[str]:
    """Those that its own template names, in the order of their first use."""
    if "template" not in vars(kernel):
        return []
    text, _, _ = TEMPLATES.get_source(environment_of(TEMPLATES), f"{kernel.folder}/{kernel.template}")
    return list(dict.fromkeys(_UNIFORM.findall(text)))


@functools.cache
def _uniforms_read(spec: ShaderSpec) -> set[str]:
    return set(_UNIFORM.findall(render(spec)))


@functools.cache
def _fields(record: Any) -> dict[str, str]:
    """Each field's label, which names the class that declares it. Only a record has any."""
    if not _is_record(record):
        return {}
    names = getattr(record, "_fields", None) or [field.name for field in dataclasses.fields(record)]
    return {
        name: next(f"{owner.__name__}.{name}" for owner in record.__mro__ if name in get_annotations(owner))
        for name in names
    }


def _labels_under(record: Any) -> Iterator[str]:
    """Of the fields that hold plain values, in any record that this one may hold."""
    for variant in (record, *subclasses(record)):
        hints = typing.get_type_hints(variant)
        for name, label in _fields(variant).items():
            held = (hints[name], *typing.get_args(hints[name]))
            nested = [kind for kind in held if _is_record(kind)]
            yield from _labels_under(nested[0]) if nested else [label]


def _is_record(kind: object) -> bool:
    return kind is not DType and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


@functools.cache
def _flattened(spec: ShaderSpec) -> list[tuple[str, Hashable]]:
    return list(_leaves("", spec))


@functools.cache
def _labels_in(spec: ShaderSpec) -> frozenset[str]:
    return frozenset(label for label, _ in _flattened(spec))


def _leaves(label: str, value: Any) -> Iterator[tuple[str, Hashable]]:
    if fields := _fields(value.__class__):
        yield "", type(value).__name__
        for name, inner in fields.items():
            yield from _leaves(inner, getattr(value, name))
    elif isinstance(value, tuple):
        for part in value:
            yield from _leaves(label, part)
    else:
        yield label, value
