"""Puts onnxruntime's error messages into words for someone who has a model, and not onnxruntime's source."""

import re

from gpuconform.core.errors import one_line

_INTERNALS = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : |\b(FAIL|INVALID_\w+|NOT_IMPLEMENTED|RUNTIME_EXCEPTION) : "
    r"|Non-zero status code returned while running |Load model from .*? failed:|; node by node: .*"
    # A place in the source, and then the signature or the name of its function.
    r"|\S+\.(cc|cpp|h):\d+ "
    r"([^()]{0,200}?::[^ (]*\(([^()]|\([^()]*\))*\)( const)?( \[with [^]]*\])? |\w+ )"
)
_NODE = re.compile(r"(\w+) node\. Name:('.*?') Status Message:")


def plainly(message: str, limit: int = 400) -> str:
    return one_line(_NODE.sub(r"at \1 \2:", _INTERNALS.sub("", one_line(message))), limit)
