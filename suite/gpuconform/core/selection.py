"""Which part of a profile a run takes. Runs are comparable if they agree in it."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Selection:
    cases: str = ""
    """The user's own, in place of the catalogue."""
    models: tuple[str, ...] = ()
    """The ids of those that `check` was given."""
    families: tuple[str, ...] = ()
    hunt: bool = False
    affected: bool = False
    """Only the trials that a change from a baseline can affect."""
    op: tuple[str, ...] = ()
    case: str = ""
    mode: tuple[str, ...] = ()
    toggle: tuple[str, ...] = ()
    replay: tuple[str, ...] = ()
    option: tuple[str, ...] = ()

    def to_json(self) -> str:
        return json.dumps({name: value for name, value in vars(self).items() if value})

    @staticmethod
    def from_json(text: str) -> "Selection":
        fields: dict[str, Any] = {
            name: tuple(v) if isinstance(v, list) else v for name, v in json.loads(text).items()
        }
        return Selection(**{name: value for name, value in fields.items() if hasattr(Selection, name)})

    def __str__(self) -> str:
        """For people. It is empty for a whole profile."""
        return "; ".join(_clause(name, value) for name, value in vars(self).items() if value)


def _clause(name: str, value: bool | str | tuple[str, ...]) -> str:
    if isinstance(value, bool):
        return name
    return f"{name} {value if isinstance(value, str) else ', '.join(value)}"
