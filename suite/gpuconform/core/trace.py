"""A trace: what a runtime asked of WebGPU in one step, as the tap between the two recorded it."""

import functools
import re
from dataclasses import dataclass, field
from typing import Literal

from gpuconform.core.poses import Pose

TAP = "the tap"
"""The capability of a target on which the tap could be set up."""


@dataclass(frozen=True)
class TapRequest:
    """What the tap is to do while a program runs."""

    keeps_device: bool = False
    """The program's new context gets the device that the last one had."""
    traces: bool = False
    is_dry: bool = False
    """No shader is compiled or dispatched, so the outputs have their shapes but not their values."""
    pose: Pose | None = None
    simulated_subgroup_size: int | None = None
    """If it is given, the simulator computes the values that a dry run lacks."""
    readbacks: tuple[bytes, ...] = ()
    """Otherwise these are what the runtime reads back, in turn."""


NO_TAP = TapRequest()


@dataclass(frozen=True)
class Shader:
    kernel: str
    """The name that all of its keys have in common."""
    key: str
    """Empty where the runtime hides its keys."""
    source: str
    """Empty if it was not seen compiled since the cache was cold."""
    variant: str = ""


# onnxruntime puts these in every shader if the adapter has the feature, whether or not the shader uses it.
_BOILERPLATE = re.compile(r"(enable|diagnostic)\b.*;|,\s*@builtin\(\w*subgroup\w*\)[\w\s:]*u32|\s")


@functools.lru_cache(maxsize=4096)
def gist(shader: Shader) -> tuple[str, str]:
    """What is equal for two adapters' shaders if they do the same."""
    return shader.key, _BOILERPLATE.sub("", shader.source)


@dataclass(frozen=True)
class DeviceRequest:
    """What the runtime asked of the adapter when it made its context."""

    features: tuple[str, ...]
    limits: tuple[tuple[str, int], ...]
    toggles: tuple[tuple[str, bool], ...] = ()
    """Dawn's own switches, each on or off."""
    was_kept: bool = field(default=False, compare=False, repr=False)
    """The tap answered it with a device that an earlier context had."""


Place = tuple[int, int]
"""A buffer, numbered by its first use in its context, and an offset into it in bytes."""


@dataclass(frozen=True)
class Dispatch:
    shader: Shader
    overrides: tuple[tuple[str, float], ...]
    grid: tuple[int, ...]
    """The number of workgroups along each axis. It is empty if the device reads them from a buffer."""
    bindings: tuple[int, ...]
    """The size in bytes of each storage binding."""
    uniforms: bytes
    places: tuple[Place, ...] = ()
    """Where each storage binding starts."""


@dataclass(frozen=True)
class Transfer:
    kind: Literal["upload", "copy", "clear", "readback"]
    size: int
    places: tuple[Place, ...] = ()
    """Of the source, if it is a buffer, and then of the destination."""
    digest: str = ""
    """A checksum of the bytes of an upload."""


Trace = tuple[DeviceRequest | Dispatch | Transfer, ...]
