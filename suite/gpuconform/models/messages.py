"""Puts onnxruntime's error messages into words for someone who has a model, and not onnxruntime's source."""

import re

from gpuconform.core.errors import one_line
from gpuconform.core.signatures import PLACE_IN_SOURCE

_INTERNALS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |\b(FAIL|INVALID_\w+|NOT_IMPLEMENTED|RUNTIME_EXCEPTION) : "
    r"|Non-zero status code returned while running |Load model from .*? failed:|; node by node: .*"
)
_NODE = re.compile(r"(\w+) node\. Name:('.*?') Status Message:")


def plainly(message: str, limit: int = 400) -> str:
    words = PLACE_IN_SOURCE.sub("", _INTERNALS.sub("", one_line(message)))
    return one_line(_NODE.sub(r"at \1 \2:", words), limit)
