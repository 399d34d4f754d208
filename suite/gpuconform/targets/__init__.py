"""The targets. A new one is a `Target` subclass, listed here."""

import functools

from gpuconform.errors import BadInput
from gpuconform.targets.base import Target
from gpuconform.targets.browser.target import Jsep, Web
from gpuconform.targets.ort import Ort
from gpuconform.targets.reference import Reference, ReferenceOnDawn

TARGETS: tuple[type[Target], ...] = (Reference, ReferenceOnDawn, Ort, Web, Jsep)


@functools.cache
def resolve(name: str) -> Target:
    kind, at, build = name.strip().partition("@")
    for target in TARGETS:
        takes_builds = any("@" in spelling for spelling in target.spellings)
        if kind.lower() == target.kind and (
            takes_builds and build if at else target.kind in target.spellings
        ):
            return target(f"{target.kind}{at}{build}")
    choices = ", ".join(spelling for target in TARGETS for spelling in target.spellings)
    raise BadInput(f"unknown target {name!r}; choose from {choices}")
