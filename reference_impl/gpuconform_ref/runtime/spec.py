"""What a shader is made from. A spec is the cache key too, so two shaders cannot share a key."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from gpuconform_ref.dtypes import DType


@dataclass(frozen=True)
class Kernel:
    """A subclass names a template in `folder`, which sees its fields as `k`."""

    folder: ClassVar[str] = "kernels"
    template: ClassVar[str]

    @property
    def workgroup_size(self) -> int:
        return 64

    @property
    def features(self) -> tuple[str, ...]:
        """The named features whose WGSL extensions the template uses."""
        return ()

    @property
    def variant(self) -> str:
        """Its fields, less any WGSL among them, for people to read."""
        shown = {name: value for name, value in vars(self).items() if str(value).isalnum()}
        return ", ".join(f"{name}={value}" for name, value in shown.items())


class Operand(NamedTuple):
    """How one tensor is bound, and so which accessors the storage layer writes for it."""

    name: str
    dtype: DType
    writable: bool
    strided: bool
    width: int
    """4 if it is bound as whole vectors, else 1."""
    native_f16: bool
    segments: int
    """The bindings that it spans."""


class ShaderSpec(NamedTuple):
    kernel: Kernel
    operands: tuple[Operand, ...]
    uniforms: tuple[tuple[str, str], ...]
    """The name and the form of each."""
    workgroup_size: int
    """The kernel's own, unless a software driver runs its `each` on many indices."""
    cooperative: bool
    """Whether the template defines `each_group` rather than `each`."""
    segment_bytes: int
    dialect: str
    """wgpu or dawn, which disagree on `enable` directives."""
