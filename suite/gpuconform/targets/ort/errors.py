"""Reads onnxruntime's error messages, which are much the same natively and in a browser."""

import re

from gpuconform.core.errors import one_line
from gpuconform.core.observation import Ending, Observation
from gpuconform.targets.runtime import Stopped

_PREFIX = re.compile(
    r"^Error: |\[ONNXRuntimeError\] : \d+ : "
    r"|(Can't create a session|failed to call OrtRun\(\))\. ERROR_CODE: \d+, ERROR_MESSAGE: (?=\S)"
    r"|Non-zero status code returned while running "
)
# The folders above onnxruntime's own source are those of the machine that built it.
_BUILD_FOLDER = re.compile(
    r"(?<![\w.])(?:[A-Za-z]:|\.\.?)?[/\\](?:\S*[/\\])?(?:onnxruntime|_deps)[/\\](?=\S+:\d)"
)
# No provider has a kernel, not even the CPU, or the runtime is older than the model.
_NO_KERNEL = re.compile(
    r"Could not find an implementation|Failed to find kernel|Provider type for .* is not set"
    r"|ValidateOpsetForDomain|only \*guarantees\* support|Unsupported model IR version"
    r"|is not a registered|No Op registered"
    # In a browser: NOT_IMPLEMENTED without a message, or a node without a kernel that only takes f16.
    r"|ERROR_CODE: 9, ERROR_MESSAGE:$|input parameter \(InsertedPrecisionFreeCast_\S+ of operator"
)
# The model got past its op's checks, and failed in the device, in the code that dispatches, or in an
# exception that names no place in onnxruntime's source, as a shader that does not compile does.
NO_REFUSAL = re.compile(
    r"WGSL|WebGPU (error scope|validation|device)|While (calling|validating|encoding)|\[Invalid \w+"
    r"|(compute|WebGPU) pipeline|\b(program|program_manager|shader_helper)\.cc:"
    r"|Failed to wait for the operation|uncaught C\+\+ exception|RUNTIME_EXCEPTION(?!.*\.(cc|h):\d)",
    re.I,
)
_DELIBERATE = re.compile(
    r"NOT_IMPLEMENTED|not (yet |currently )?(supported|implemented)|does not support|unsupported(?! OrtValue)"
    r"|only supports?|only .{1,40} supported",
    re.I,
)
CAPTURE = "graph capture for this model"
"""What a model lacks that onnxruntime will not capture."""
_ENDINGS = ((NO_REFUSAL, Ending.ERROR), (_NO_KERNEL, Ending.UNSUPPORTED), (_DELIBERATE, Ending.LIMIT))


def failure(error: object) -> Observation:
    """Its message is one line, without the status codes and the paths of the machine that built it."""
    message = one_line(_BUILD_FOLDER.sub("", _PREFIX.sub("", str(error))))
    ending = next((end for sign, end in _ENDINGS if sign.search(message)), Ending.REFUSAL)
    if ending is not Ending.ERROR and re.search("graph capture", message, re.I):
        return Observation(Ending.UNSUPPORTED, message, lacks=CAPTURE)
    return Observation(ending, message)


def read_on_the_host(name: str) -> Stopped:
    """What a kernel reads on the host, such as a shape, is copied once when it is bound."""
    message = f"its input {name!r} is read on the host, and so cannot change"
    return Stopped(Ending.UNSUPPORTED, message, lacks=CAPTURE)
