"""Reads onnxruntime-web's verbose log: the cache key of each dispatch."""

import re
from collections.abc import Iterable

_KEY = re.compile(
    r'Starting program "(.*)" \(\d+, \d+, \d+\)|\[ProgramManager\] run ".*?" \(key=(.*)\) with \d+x', re.S
)


def keys(lines: Iterable[str]) -> list[str]:
    """In the order of dispatch, cache hits included."""
    return [found[1] or found[2] for found in map(_KEY.search, lines) if found]
