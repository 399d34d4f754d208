"""Known faults, from TOML files. They keep a run green, and never change what is recorded as observed."""

import fnmatch
import functools
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gpuconform.errors import BadInput, one_line, one_of
from gpuconform.settings import Settings
from gpuconform.status import Status
from gpuconform.targets.base import DEFAULT, Description, Target
from gpuconform.trial import Step, Trial
from gpuconform.verdicts.compare import Verdict
from gpuconform_cases import catalogue
from gpuconform_cases.errors import BadCase

_MAX_FILE_BYTES = 4 << 20
_LISTS = ("cases", "status", "messages", "toggles", "witness")


@dataclass(frozen=True)
class KnownFault:
    reason: str
    cases: tuple[str, ...]
    """Patterns of case ids."""
    status: tuple[str, ...] = ()
    messages: tuple[str, ...] = ("*",)
    """Patterns for a part of the message."""
    toggles: tuple[str, ...] = ("*",)
    witness: tuple[str, ...] = ()
    """Steps whose last one shows the fault. Every run replays them, and a pass means that it is fixed."""
    target: str = "*"
    versions: str = ""
    adapter: str = "*"
    link: str = ""

    def applies_to(self, target: Target, found: Description) -> bool:
        return (
            any(_matches(name, self.target) for name in (target.kind, target.name))
            and SpecifierSet(self.versions).contains(found.version, prereleases=True)
            and _matches(found.environment, f"*{self.adapter}*")
        )

    def names(self, case_id: str, toggle: str) -> bool:
        in_toggle = any(_matches(part, pattern) for pattern in self.toggles for part in toggle.split("+"))
        return in_toggle and any(_matches(case_id, pattern) for pattern in self.cases)

    def excuses(self, verdict: Verdict) -> bool:
        in_status = not self.status or verdict.status in self.status
        return in_status and any(_matches(verdict.message, f"*{pattern}*") for pattern in self.messages)

    def is_shown_by_cold(self, case_id: str, toggle: str) -> bool:
        """Without a witness, a case that is named exactly has to fail when it runs cold."""
        is_exact = case_id.casefold() in map(str.casefold, self.cases)
        return (
            is_exact
            and not self.witness
            and "state_dependent" not in self.status
            and self.names(case_id, toggle)
        )

    @property
    def witness_toggle(self) -> str:
        return DEFAULT if self.toggles[0] == "*" else self.toggles[0]

    @functools.cached_property
    def witness_trial(self) -> Trial | None:
        return (
            Trial.of(*(Step.parse(text, catalogue.find) for text in self.witness)) if self.witness else None
        )


def _matches(text: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(text.casefold(), pattern.casefold())


class Expectations:
    def __init__(self, faults: Iterable[KnownFault] = (), others: Iterable[KnownFault] = ()) -> None:
        self.faults = list(faults)
        """Those that apply to this target, version and adapter."""
        self.listed = [*self.faults, *others]
        """Also those that do not. Their witnesses still run, to guard against a fault's return."""

    @staticmethod
    def load(settings: Settings, target: Target, found: Description) -> "Expectations":
        path = Path(__file__).with_name(f"{target.kind}.toml")
        shipped = read(path) if path.exists() else []
        own = [fault for path in settings.expectations for fault in read(path)]
        # The shipped patterns name catalogue cases, which a user's folders may happen to resemble.
        heeded = [*shipped, *own] if settings.shipped_expectations and not settings.cases_folder else own
        faults = [fault for fault in heeded if fault.applies_to(target, found)]
        return Expectations(faults, (fault for fault in (*shipped, *own) if fault not in faults))

    def covering(self, case_id: str, toggle: str, verdict: Verdict) -> KnownFault | None:
        named = (fault for fault in self.faults if fault.names(case_id, toggle))
        return next((fault for fault in named if fault.excuses(verdict)), None)

    def witnessed(self, op: str, toggle: str) -> dict[KnownFault, Trial]:
        # The op is read off the id, so that only this op's witnesses are built.
        mine = (f for f in self.listed if f.witness and f.witness[-1].partition("/")[0] == op)
        return {f: f.witness_trial for f in mine if _matches(toggle, f.witness_toggle) and f.witness_trial}


def read(path: Path) -> list[KnownFault]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadInput(f"it is larger than {_MAX_FILE_BYTES >> 20} MiB")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        entries = [entry for name, tables in document.items() for entry in _tables(name, tables)]
        return [_parse(entry, number) for number, entry in enumerate(entries, 1)]
    except UnicodeDecodeError:
        raise BadInput(f"{path}: it is not UTF-8, which TOML requires") from None
    except (OSError, tomllib.TOMLDecodeError, BadInput) as error:
        raise BadInput(f"{path}: {one_line(error)}") from None


def _tables(name: str, tables: object) -> list[dict[str, Any]]:
    one_of("table", name, ["fault"])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise BadInput("begin each entry with [[fault]]")
    return tables


def _parse(entry: Mapping[str, Any], number: int) -> KnownFault:
    try:
        given: dict[str, Any] = {}
        for spelt, value in entry.items():
            key = one_of("key", spelt, [field.name for field in fields(KnownFault)])
            texts = value if key in _LISTS and isinstance(value, list) else [value]
            if key in given or not texts or not all(isinstance(text, str) and text.strip() for text in texts):
                raise BadInput(f"give {key} once, as text{' or a list of texts' * (key in _LISTS)}")
            given[key] = tuple(text.strip() for text in texts) if key in _LISTS else value.strip()
        if missing := {"reason", "cases"} - given.keys():
            raise BadInput(f"it lacks {' and '.join(sorted(missing))}")
        failing = [status for status in Status if status.fails]
        given["status"] = tuple(one_of("status", text, failing) for text in given.get("status", ()))
        SpecifierSet(given.get("versions", ""))
        return KnownFault(**given)
    except InvalidSpecifier:
        raise BadInput(f'fault {number}: versions takes a range, such as ">=0.4,<0.6" or "==0.5.0"') from None
    except BadInput as error:
        raise BadInput(f"fault {number}: {error}") from None


def check_witnesses(known: Expectations) -> None:
    for fault in known.faults:
        try:
            _ = fault.witness_trial
        except BadCase as error:
            raise BadInput(f"the witness of {one_line(fault.reason, 60)!r}: {error}") from None
