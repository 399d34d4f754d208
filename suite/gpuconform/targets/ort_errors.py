"""Reads onnxruntime's error messages, which are much the same natively and in a browser."""

import re

from gpuconform.errors import one_line

_PREFIX = re.compile(
    r"^Error: |\[ONNXRuntimeError\] : \d+ : "
    r"|(Can't create a session|failed to call OrtRun\(\))\. ERROR_CODE: \d+, ERROR_MESSAGE: "
    r"|Non-zero status code returned while running |/\S*/"
)
_DECLINED = re.compile(
    r"NOT_IMPLEMENTED|Could not find an implementation|Provider type for .* is not set"
    r"|not (yet |currently )?(supported|implemented)|does not support|unsupported(?! OrtValue)"
    r"|only supports?|only .{1,40} supported|ValidateOpsetForDomain|only \*guarantees\* support",
    re.I,
)


def message_of(error: object) -> str:
    """One line, without the status codes and the paths of the machine that built the runtime."""
    return one_line(_PREFIX.sub("", str(error)))


def declines(message: str) -> bool:
    """A provider that says plainly what it lacks is incomplete, not wrong. A shader's error is its own."""
    return bool(_DECLINED.search(message)) and "WGSL" not in message
