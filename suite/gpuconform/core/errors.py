"""The error that ends a command with one line and exit status 2."""

import difflib
from collections.abc import Collection

from gpuconform_cases.errors import BadCase
from gpuconform_webgpu.errors import FeatureError, NoAdapter


class BadInput(Exception):
    """Something that the user can put right. The message says what."""


USER_ERRORS = (BadInput, BadCase, FeatureError, NoAdapter)
_MOST_LISTED = 30


def one_of(kind: str, name: str, choices: Collection[str]) -> str:
    """The choice that `name` spells, in any letter case."""
    by_folded = {choice.casefold(): choice for choice in choices}
    if name.strip().casefold() in by_folded:
        return by_folded[name.strip().casefold()]
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    hint = f" (did you mean {by_folded[near[0]]}?)" if near else ""
    is_few = len(choices) <= _MOST_LISTED
    listed = f"choose from {', '.join(choices)}" if is_few else f"the nearest are {nearest(name, choices)}"
    raise BadInput(f"unknown {kind} {name!r}{hint}; {listed}")


def nearest(name: str, choices: Collection[str]) -> str:
    by_folded = {choice.casefold(): choice for choice in choices}
    return ", ".join(map(by_folded.__getitem__, difflib.get_close_matches(name.casefold(), by_folded, 5, 0)))


def one_line(text: object, limit: int = 2000) -> str:
    """Text from a model or a runtime, without line breaks or anything that a terminal would obey."""
    flat = "".join(char if char.isprintable() else "?" for char in " ".join(str(text).split()))
    return flat if len(flat) <= limit else f"{flat[: limit - 1]}…"
