"""Reads from onnxruntime's verbose log where the nodes of a model were placed."""

import re
from collections.abc import Iterable

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLACED = re.compile(r"(?:All nodes|Node\(s\)) placed on \[(\w+)\]")
_NODE = re.compile(r"VerifyEachNodeIsAssignedToAnEp\]\s+(\w+) \((.*)\)$")


def in_log(lines: Iterable[str]) -> dict[str, list[tuple[str, str]]]:
    """The op type and name of each provider's nodes. A provider that has all of them lists none."""
    placed: dict[str, list[tuple[str, str]]] = {}
    nodes: list[tuple[str, str]] = []
    for line in lines:
        if provider := _PLACED.search(line):
            nodes = placed.setdefault(provider[1], [])
        elif node := _NODE.search(_COLOUR.sub("", line)):
            nodes.append((node[1], node[2]))
    return placed
