"""Turns what the page's tap has recorded in one call into shaders and a trace."""

import re
from collections.abc import Iterator
from typing import Any

from gpuconform.core.trace import DeviceRequest, Dispatch, Shader, Transfer

# The native provider and JSEP each log the key of every dispatch, cache hits included.
_KEY = re.compile(
    r'Starting program "(.*)" \(\d+, \d+, \d+\)|\[ProgramManager\] run ".*?" \(key=(.*)\) with \d+x', re.S
)


def shaders(record: dict[str, Any]) -> list[Shader]:
    """One for each dispatch. The sources are those that the device was given, and only keys are logged."""
    places = [command["origin"] for command in record["commands"] if command["kind"] == "dispatch"]
    keys = [found[1] or found[2] for found in map(_KEY.search, record["log"]) if found]
    # The native provider replays a graph as soon as it has captured it.
    if places == 2 * places[: len(keys)]:
        keys *= 2
    if len(keys) != len(places):
        keys = [""] * len(places)
    origins = (record["shaders"][place] or {"code": ""} for place in places)
    # The native provider labels nothing, but begins each key with its program's name.
    return [
        Shader(origin.get("label") or re.split(r"[\[:]", key)[0], key, origin["code"])
        for origin, key in zip(origins, keys, strict=True)
    ]


def trace(record: dict[str, Any]) -> Iterator[DeviceRequest | Dispatch | Transfer]:
    dispatched = iter(shaders(record))
    for command in record["commands"]:
        places = tuple((buffer, offset) for buffer, offset in command.get("places", ()))
        if command["kind"] == "device":
            limits = tuple(sorted(command["limits"].items()))
            yield DeviceRequest(tuple(command["features"]), limits, was_kept=command["wasKept"])
        elif command["kind"] == "dispatch":
            origin = record["shaders"][command["origin"]] or {"overrides": []}
            yield Dispatch(
                next(dispatched),
                tuple(sorted(map(tuple, origin["overrides"]))),
                tuple(command["grid"]),
                tuple(command["bindings"]),
                bytes.fromhex("".join(command["uniforms"])),
                places,
            )
        else:
            yield Transfer(command["kind"], command["size"], places, command.get("digest", ""))
