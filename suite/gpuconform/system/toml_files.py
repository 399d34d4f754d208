"""Reads the TOML files that users edit into pydantic models, whatever their letter case and stray spaces."""

import functools
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AfterValidator, BeforeValidator, StrictStr, StringConstraints
from pydantic_core import ErrorDetails

from gpuconform.core.errors import BadInput, one_line, one_of

_MAX_FILE_BYTES = 4 << 20
_DUE = {
    "string_type": "text in quotes",
    "string_too_short": "some text",
    "int_type": "a whole number",
    "bool_type": "true or false",
}

_Item = TypeVar("_Item")
_Table = TypeVar("_Table", bound="Table")

Text = Annotated[StrictStr, StringConstraints(strip_whitespace=True, min_length=1)]
Many = Annotated[
    tuple[_Item, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
]
"""Where a list is due, one value will do."""


def _spelt(kind: str, choices: Collection[str], text: str) -> str:
    try:
        return one_of(kind, text, choices)
    except BadInput as error:
        raise ValueError(error) from None


def among(kind: str, choices: Collection[str]) -> AfterValidator:
    return AfterValidator(functools.partial(_spelt, kind, choices))


class Table(pydantic.BaseModel, frozen=True):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _spell_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        spelt = {_spelt("key", cls.model_fields, key.replace("-", "_")): given[key] for key in given}
        if len(spelt) < len(given):
            raise ValueError("a key is given twice, in two spellings")
        return spelt


def read(path: Path, model: type[_Table]) -> _Table:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadInput(f"{path}: it is larger than {_MAX_FILE_BYTES >> 20} MiB")
        return model.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise BadInput(f"{path}: it is not UTF-8, which TOML requires") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise BadInput(f"{path}: {one_line(error)}") from None
    except pydantic.ValidationError as error:
        raise BadInput(f"{path}: {one_line(_in_words(error.errors()[0]))}") from None


def _in_words(error: ErrorDetails) -> str:
    place, key = "", next((part for part in reversed(error["loc"]) if isinstance(part, str)), "")
    match error["loc"]:
        case (table, int(number), *rest) if rest or isinstance(error["input"], dict):
            place = f"{table} {number + 1}: "
    match error["type"]:
        case "value_error":
            return f"{place}{error['ctx']['error']}"
        case "missing":
            return f"{place}it lacks {key}"
        case "list_type" | "model_type":
            return f"begin each {key} with [[{key}]]"
        case kind if kind in _DUE:
            return f"{place}{key} takes {_DUE[kind]}, not {error['input']!r}"
    return f"{place}{key}: {error['msg']}"
