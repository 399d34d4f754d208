"""Makes Chromium run WebGPU on lavapipe, which has f16 and a disk cache, in place of its own SwiftShader.

Chromium takes a software adapter only from the SwiftShader library beside its program, and only under
SwiftShader's PCI ids. So its GPU process preloads a copy of lavapipe that has those ids, and has that
library's path as its name. The system's loader then hands out the copy when Chromium opens the path.
"""

import functools
import hashlib
import re
import struct
from pathlib import Path
from typing import Any

from gpuconform.system import cache
from gpuconform_webgpu import driver

LIBRARY = "liblavapipe_as_swiftshader.so"

_SWIFTSHADER = "libvk_swiftshader.so"
_SWIFTSHADER_IDS = (0x1AE0, 0xC0DE)
# x86-64's `mov dword [register + offset], 0x10005`, which stores Mesa's vendor id. The device id follows it.
_STORES_VENDOR_ID = re.compile(rb"(\xc7[\x80-\x87])(....)\x05\x00\x01\x00", re.DOTALL)
_CALL, _RETURN, _NO_OPERATION = b"\xe8", b"\xc3", b"\x90"
# Mesa's self-test, which Vulkan never calls, makes room for new instructions.
_UNUSED_FUNCTION = "util_run_tests"


def folder_for(program: str) -> Path | None:
    """The folder that holds the copy for this Chromium, or None if it cannot be made."""
    started = Path(program).resolve()
    # A distribution may start Chromium from a script in /usr/bin.
    places = (started.parent, started.parent.parent / "lib" / started.name)
    swiftshader = next(filter(Path.is_file, (place / _SWIFTSHADER for place in places)), None)
    if swiftshader is None:
        return None
    original = driver.software_prefix() / "lib/libvulkan_lvp.so"
    identity = hashlib.sha256(bytes(swiftshader) + original.read_bytes()).hexdigest()[:16]
    try:
        return cache.fetched(
            "lavapipe-for-chromium", identity, functools.partial(_copy, original, swiftshader)
        )
    except _UnknownBuild:
        return None


class _UnknownBuild(Exception):
    """This build of lavapipe stores its ids in another way, as those for other processors do."""


def _copy(original: Path, swiftshader: Path, folder: Path) -> None:
    import lief

    library: Any = lief.ELF.parse(original)
    code, room = library.get_section(".text"), library.get_dynamic_symbol(_UNUSED_FUNCTION)
    stores = list(_STORES_VENDOR_ID.finditer(code.content))
    if len(stores) != 1 or room is None:
        raise _UnknownBuild
    [store] = stores
    # One store has to become two, so it becomes a call of a function that has both.
    offset = int.from_bytes(store[2], "little")
    both = (store[1] + struct.pack("<II", offset + 4 * n, value) for n, value in enumerate(_SWIFTSHADER_IDS))
    library.patch_address(room.value, [*b"".join(both), *_RETURN])
    address = code.virtual_address + store.start()
    call = _CALL + struct.pack("<i", room.value - (address + 5))
    library.patch_address(address, [*call.ljust(len(store[0]), _NO_OPERATION)])
    # Chromium calls SwiftShader without Vulkan's loader, and so by the public name of its entry point.
    entry_point = library.get_dynamic_symbol("vk_icdGetInstanceProcAddr")
    library.add_exported_function(entry_point.value, "vkGetInstanceProcAddr")
    library[lief.ELF.DynamicEntry.TAG.SONAME].name = str(swiftshader)
    folder.mkdir()
    library.write(str(folder / LIBRARY))
