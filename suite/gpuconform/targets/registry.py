"""Finds targets by name."""

import functools
from importlib import metadata

from gpuconform.core.errors import BadInput
from gpuconform.targets.target import Target

ENTRY_POINT = "gpuconform.targets"


@functools.cache
def _entry_points() -> metadata.EntryPoints:
    return metadata.entry_points(group=ENTRY_POINT)


def every_kind() -> list[type[Target]]:
    return [entry.load() for entry in _entry_points()]


def is_installed(name: str) -> bool:
    return name.partition("@")[0] in _entry_points().names


@functools.cache
def resolve(name: str) -> Target:
    kind, at, release = name.strip().partition("@")
    if is_installed(kind.lower()):
        target: type[Target] = _entry_points()[kind.lower()].load()
        takes_releases = any("@" in spelling for spelling in target.spellings)
        if (takes_releases and release) if at else target.kind in target.spellings:
            return target(f"{target.kind}{at}{release}")
    choices = ", ".join(spelling for target in every_kind() for spelling in target.spellings)
    raise BadInput(f"unknown target {name!r}; choose from {choices}")
