"""A copy of Dawn's function table, in which any function can be wrapped."""

import ctypes
import functools
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gpuconform.targets.tap.locating import POINTER_BYTES, TablePlace
from gpuconform.targets.tap.webgpu import NO_TEXT, Pointer, address, ffi

# Since it grew past this size, the table starts with a hash of Dawn's version, or else Dawn aborts.
_MOST_ENTRIES_WITHOUT_HEADER, _HEADER_WORDS = 273, 3
_GET_PROC_ADDRESS = 4
_SUCCESS = 1
"""Every status of a request has this value for success."""


class FunctionTable:
    def __init__(self, library: Path, place: TablePlace) -> None:
        symbol = ctypes.cast(ctypes.CDLL(str(library))[place.symbol], ctypes.c_void_p).value or 0
        start = ffi.cast("uintptr_t *", symbol + place.distance - _HEADER_WORDS * POINTER_BYTES)
        self._original: list[int] = list(start[0 : _HEADER_WORDS + place.entries])
        self._copy = ffi.new("uintptr_t[]", self._original)
        self.address = address(
            self._copy + (0 if place.entries > _MOST_ENTRIES_WITHOUT_HEADER else _HEADER_WORDS)
        )
        """The value of the provider option `dawnProcTable`. The provider reads it once for a process."""
        self.errors: list[BaseException] = []
        """What wrappers have raised. An exception cannot pass through native code."""
        self._callbacks: list[Pointer] = []
        self._waiting: dict[int, tuple[Callable[[Pointer], object], Pointer, Pointer, Pointer]] = {}
        self._tickets = itertools.count(1)
        self._relay = functools.cache(lambda kind: self.callback(kind, self._hand_over))
        self.real = functools.cache(self._real)
        self.finished_future = 0
        """The id of a future that has completed. Waiting for it again succeeds at once."""

    def _real(self, name: str) -> Any:
        """Dawn's own function of this name, which is less the prefix `wgpu`."""
        lookup = ffi.cast("WGPUProcGetProcAddress", self._original[_HEADER_WORDS + _GET_PROC_ADDRESS])
        spelt = ffi.new("char[]", f"wgpu{name}".encode())
        return ffi.cast(f"WGPUProc{name}", lookup({"data": spelt, "length": len(spelt) - 1}))

    def wrap(self, name: str, wrapper: Callable[..., object]) -> None:
        """Send calls to `wrapper`, whose first argument is the function that stood in the table before.

        A linker may fold equal functions into one, as it does on Windows with those that count references.
        Their wrappers are therefore also called for objects of other kinds.
        """
        real = address(self.real(name))
        if not (places := [place for place, entry in enumerate(self._original) if entry == real]):
            raise LookupError(f"wgpu{name} is not in Dawn's table")
        inner = ffi.cast(f"WGPUProc{name}", self._copy[places[0]])
        wrapped = address(self.callback(f"WGPUProc{name}", functools.partial(wrapper, inner)))
        for place in places:
            self._copy[place] = wrapped

    def callback(self, kind: Any, function: Callable[..., object]) -> Pointer:
        """A function that native code may call for as long as the process lives."""
        self._callbacks.append(ffi.callback(kind, function, onerror=lambda _, e, __: self.errors.append(e)))
        return self._callbacks[-1]

    def watched(self, info: Pointer, on_made: Callable[[Pointer], object]) -> dict[str, object]:
        """A request's callback information, changed so that `on_made` sees the object before its caller."""
        self._waiting[ticket := next(self._tickets)] = on_made, info.callback, info.userdata1, info.userdata2
        relay = self._relay(ffi.typeof(info.callback))
        return {"mode": info.mode, "callback": relay, "userdata1": ffi.cast("void *", ticket)}

    def answered(self, info: Pointer, made: Pointer) -> dict[str, int]:
        """Answer a request at once, in Dawn's place, and return its future."""
        info.callback(_SUCCESS, made, NO_TEXT, info.userdata1, info.userdata2)
        return {"id": self.finished_future}

    def _hand_over(self, status: int, made: Pointer, message: Pointer, ticket: Pointer, _: Pointer) -> None:
        on_made, callback, *userdata = self._waiting.pop(address(ticket))
        if status == _SUCCESS:
            on_made(made)
        callback(status, made, message, *userdata)
