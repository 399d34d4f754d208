"""WebGPU's C types, from the copy of `webgpu.h` that wgpu ships."""

import runpy
from importlib import metadata
from pathlib import Path
from typing import Any

import _cffi_backend

from gpuconform.core.hashing import short_hash
from gpuconform.system import cache

Pointer = Any
"""A pointer or a structure, as cffi hands it over."""

_DAWN_ADDITIONS = """
#define WGPUSType_DawnTogglesDescriptor 0x0005000A
typedef struct {
    WGPUChainedStruct chain;
    size_t enabledToggleCount;
    char const * const * enabledToggles;
    size_t disabledToggleCount;
    char const * const * disabledToggles;
} WGPUDawnTogglesDescriptor;
#define WGPUSType_AdapterPropertiesSubgroupMatrixConfigs 0x0005003B
typedef struct {
    WGPUChainedStruct chain;
    size_t configCount;
    uint32_t const * configs;
} WGPUAdapterPropertiesSubgroupMatrixConfigs;
typedef void (*WGPUProcAdapterPropertiesSubgroupMatrixConfigsFreeMembers)(
    WGPUAdapterPropertiesSubgroupMatrixConfigs);
"""


def _compiled_header() -> Any:
    """Parsing it would take longer than all the rest of a worker's start, so the result is cached."""
    header = metadata.distribution("wgpu").locate_file("wgpu/resources/combined_header.h").read_text()

    def write(folder: Path) -> None:
        import cffi

        builder = cffi.FFI()
        builder.cdef(header + _DAWN_ADDITIONS)
        builder.set_source("webgpu", None)
        folder.mkdir()
        builder.emit_python_code(str(folder / "webgpu.py"))

    edition = short_hash(header + _DAWN_ADDITIONS + _cffi_backend.__version__)
    return runpy.run_path(str(cache.fetched("webgpu.h", edition, write) / "webgpu.py"))["ffi"]


ffi = _compiled_header()
# cffi offers constants only on a library. No function is called through it, so any library will do.
constants: Any = ffi.dlopen(_cffi_backend.__file__)

NO_TEXT = {"data": ffi.NULL, "length": 0}


def address(pointer: Pointer) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def text(view: Pointer) -> str:
    """The text of a WGPUStringView."""
    if not view.data:
        return ""
    is_terminated = view.length == constants.WGPU_STRLEN
    content: Any = ffi.string(view.data) if is_terminated else ffi.unpack(view.data, view.length)
    return str(content.decode(errors="replace"))


def chained(descriptor: Pointer, name: str) -> Pointer | None:
    """The structure of this name, less its prefix, among those that extend a descriptor."""
    link = descriptor.nextInChain
    while link and link.sType != getattr(constants, f"WGPUSType_{name}"):
        link = link.next
    return ffi.cast(f"WGPU{name} *", link) if link else None
