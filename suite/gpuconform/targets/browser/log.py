"""Reads onnxruntime-web's verbose log: where nodes were placed, and the cache key of each dispatch."""

import re
from collections.abc import Iterable

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLACED = re.compile(r"(?:All nodes|Node\(s\)) placed on \[(\w+)\]")
_NODE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\]\s+(\w+) \((.*)\)$")
_KEY = re.compile(
    r'Starting program "(.*)" \(\d+, \d+, \d+\)|\[ProgramManager\] run ".*?" \(key=(.*)\) with \d+x', re.S
)


def placement(lines: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    """The op type and name of each provider's nodes. A provider that has all of them lists none."""
    placed: dict[str, list[tuple[str, str]]] = {}
    nodes: list[tuple[str, str]] = []
    for line in lines:
        if provider := _PLACED.search(line):
            nodes = placed.setdefault(provider[1], [])
        elif node := _NODE.search(_COLOUR.sub("", line)):
            nodes.append((node[1], node[2]))
    return placed


def keys(lines: Iterable[str]) -> list[str]:
    """In the order of dispatch, cache hits included."""
    return [found[1] or found[2] for found in map(_KEY.search, lines) if found]
