"""Reads a value from a case id, where it is not among those that its family lists."""

import contextlib
from collections.abc import Iterable
from typing import Any

from gpuconform_cases.values import DTYPES, PROFILES


def value_like(text: str, examples: Iterable[Any]) -> Any:
    """Of the same form as one of the examples, or ValueError."""
    for example in examples:
        with contextlib.suppress(ValueError):
            return _read(text, example)
    raise ValueError(text)


def _read(text: str, example: Any) -> Any:
    match example:
        case bool() if text in ("true", "false"):
            return text == "true"
        case int() | float() if not isinstance(example, bool):
            return type(example)(text)
        case str() if any(example in names and text in names for names in (DTYPES, PROFILES)):
            return text
        case tuple() | list() if any(isinstance(part, tuple | list) for part in example):
            return type(example)(_read(*pair) for pair in zip(text.split("~"), example, strict=True))
        case tuple() | list():
            parts = [] if text == "scalar" else text.split("x")
            values = [value_like(part, example or [0]) for part in parts]
            if not hasattr(example, "_fields"):
                return type(example)(values)
            if len(values) == len(example):
                return type(example)(*values)
    raise ValueError(text)
